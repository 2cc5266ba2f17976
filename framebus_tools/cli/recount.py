"""`framebus track PATH…`: counts stored results, and says what came of it."""

import logging
import signal
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from rich.console import Console
from rich.progress import track

from common.errors import UsageError
from common.options import pick
from common.sanitize import listed
from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.counting.recount import Recount
from framebus_tools.analytics.counting.tracked_folder import TrackedFolder
from framebus_tools.analytics.store import open_store
from framebus_tools.analytics.stored_files import files_of
from framebus_tools.analytics.tracked_frames import Body
from framebus_tools.run.archive.manifest import sources_in
from framebus_tools.settings import HistorySettings, TrackSettings
from framebus_tools.site.rules import SiteRules, read_rules

log = logging.getLogger(__name__)


def recount_paths(
    paths: Sequence[str], settings: TrackSettings, channels: Sequence[str], given: Mapping[str, Any]
) -> None:
    """All of it is counted, or none: after an error or a signal, the state is as it was."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = read_rules(settings.config, given)
    history, files = pick(HistorySettings, {**site.options, **given}), files_of(paths)
    _check(settings, history, site, given)
    sources = {folder: sources_in(folder) for folder in {file.parent for file in files}}
    sent = Counter[str]()
    with ExitStack() as stack:
        store = stack.enter_context(open_store(history.state, history.keep_days))
        folder = stack.enter_context(TrackedFolder(settings.output_dir, files)) if settings.output_dir else None

        def publish(kind: str, channel: str, body: Body) -> None:
            sent[kind] += 1
            if folder:
                folder.write(kind, channel, body)

        store.close_visits()
        recount = Recount(Counting(store, site, publish, camera=settings.camera), channels)
        with store.recounting():
            for file in track(files, "", console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()):
                if folder:
                    folder.begin(file)
                recount.read(file, sources[file.parent].get(file.name))
            recount.finish()
            named = [name for name in recount.channels if not name.isdigit()]
            if settings.camera and len(named) > 1 and not channels:
                raise UsageError(f"these results are of several cameras, {listed(named, 5)}: choose with --channel")
            _require_rules([settings.camera] if settings.camera else recount.channels, site, bool(history.state))
    log.info("files: %d; frames: %d; events: %d", len(files), sent["det"], sent["event"])


def _check(settings: TrackSettings, history: HistorySettings, site: SiteRules, given: Mapping[str, Any]) -> None:
    if not (history.state or settings.output_dir):
        raise UsageError("the counts would go nowhere: give --state, or -o")
    if "snapshots" in given:
        raise UsageError("stored results give no --snapshots: `framebus export --format video` draws on the footage")
    site.check_camera(settings.camera, settings.config)


def _require_rules(channels: list[str], site: SiteRules, has_state: bool) -> None:
    if not channels:
        raise UsageError("there is no frame in these files")
    bare = [name for name in channels if not site.of(name).has_shapes]
    complaint = f"the site has no zones or lines for channel {listed(bare, 5)}. To use a camera's, give -c and --camera"
    if has_state and bare == channels:
        raise UsageError(f"nothing was counted: {complaint}")
    if has_state and bare:
        log.warning("%s", complaint)
