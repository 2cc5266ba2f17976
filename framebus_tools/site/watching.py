"""Follows edits of `site.yaml`. The file is read once for each change, and a bad edit changes nothing."""

import logging
import signal
import time
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from common.errors import FramebusError, UsageError
from common.file_version import FileVersion, file_version
from common.process.isolated import call_isolated
from common.sanitize import for_publishing
from framebus_tools.site.configuration import configure
from framebus_tools.site.keys import ANALYSIS_KEYS, DECODER_KEYS, TRACKER_KEYS
from framebus_tools.site.reading import Site, read_site
from framebus_tools.site.rules import read_rules
from framebus_tools.site.sharding import Shard
from infer_node.configuration import Configuration
from infer_node.notices import Rejection

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_READ_TIMEOUT_SECONDS = 300.0


class SiteWatcher:
    """Make it in the main thread, since it takes over SIGHUP. It raises if the site has a fault.

    Attributes:
        first: The configuration to start with.
    """

    def __init__(self, site: Site, given: Mapping[str, Any]) -> None:
        self._site, self._given, self._asked = site, given, False
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_asked", True))
        self._shard = Shard.parse((site.options | dict(given)).get("shard"))
        self.first = configure(site, given, self._shard)
        site.require_sound()

    def edits(self) -> Iterator[Configuration | Rejection]:
        """Blocks until the next edit. Parsing runs in a subprocess, where it holds no GIL that frames need."""
        files = _WatchedFiles(self._site.files)
        for serial in count(1):
            while not (files.have_changed() or self._asked):
                time.sleep(_POLL_SECONDS)
            self._asked = False
            try:
                arguments = self._site.path, self._given, self._shard, serial
                site, configuration = call_isolated(_READ_TIMEOUT_SECONDS, _read, *arguments)
                files = _WatchedFiles(site.files)
                site.require_sound()
            except FramebusError as error:
                yield Rejection.logged(serial, error)
                continue
            log.info("read %s again", site.path)
            self._warn_of_fixed_options(site)
            yield configuration

    def _warn_of_fixed_options(self, site: Site) -> None:
        before, now = self._site.options, site.options
        followed = {*DECODER_KEYS, *ANALYSIS_KEYS, *TRACKER_KEYS, "model_mirror"}
        fixed = (before.keys() | now.keys()) - followed - self._given.keys()
        if changed := sorted(key for key in fixed if before.get(key) != now.get(key)):
            log.warning("%s: a change of %s takes effect at the next start", site.path, ", ".join(changed))


class RuleWatcher:
    """Each camera's zones, lines and tracker options. `given` holds flags and the environment.

    Attributes:
        rejected_edit: Why `rules` are not those of the last reading, if they are not.
    """

    def __init__(self, path: str | None, given: Mapping[str, Any], must_be_sound: bool = True) -> None:
        self._path, self._given = path, given
        self._files = _WatchedFiles({path: file_version(path)} if path else {})
        self.rules, self.rejected_edit = read_rules(path if must_be_sound else None, given), ""
        if not must_be_sound:
            self.reread()

    def has_changed(self) -> bool:
        return self._files.have_changed()

    def reread(self) -> None:
        try:
            self.rules, self.rejected_edit = read_rules(self._path, self._given), ""
        except UsageError as error:
            log.error("the zones and lines stay as they were: %s", error)
            self.rejected_edit = for_publishing(error)


class _WatchedFiles:
    """It polls, because inotify misses edits on network mounts, and cannot watch a folder that does not exist yet."""

    def __init__(self, versions: Mapping[str, FileVersion]) -> None:
        self._seen = self._reported = dict(versions)

    def have_changed(self) -> bool:
        """True once the files have changed and then stayed the same for a call: an editor may be half way through."""
        before, self._seen = self._seen, {path: file_version(path) for path in self._seen}
        if changed := before == self._seen != self._reported:
            self._reported = self._seen
        return changed


def _read(path: str, given: Mapping[str, Any], shard: Shard, serial: int) -> tuple[Site, Configuration]:
    site = read_site(path)
    return site, configure(site, given, shard, serial)
