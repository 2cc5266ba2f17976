"""`framebus export`."""

import signal
from pathlib import Path
from typing import Any

import click

from common.errors import UsageError
from common.log import LogSettings
from common.options import flag_of
from framebus_tools.cli.flags import flags
from framebus_tools.cli.precedence import Options, was_typed
from framebus_tools.settings import ExportSettings, TrackerSettings

_ONLY_FOR = {
    "empty_frames": ("csv",),
    "annotations": ("coco",),
    "dataset": ("coco",),
    "config": ("mot", "video"),
    "camera": ("mot", "video"),
    "track_threshold": ("mot", "video"),
    "input": ("video",),
    "font": ("video",),
}


@click.command(params=flags(ExportSettings, TrackerSettings, LogSettings))
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
def export(paths: tuple[Path, ...], **values: Any) -> None:
    """Write stored results as CSV, for MOTChallenge or COCO, or as a video with boxes, ids, zones and counts.

    \b
    framebus export results/ --format csv -o objects.csv
    framebus export results/ --format video -c site.yaml --camera gate -o gate-counted.mp4
    """
    options = Options(values)
    settings = options.of(ExportSettings)
    for name, formats in _ONLY_FOR.items():
        if settings.format not in formats and was_typed(name):
            raise UsageError(f"{flag_of(name)} is only for --format {' and '.join(formats)}")
    settings.check()
    from framebus_tools.cli.exporting import write_export

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the drafts are removed
    try:
        write_export(paths, settings, options.given)
    finally:
        signal.signal(signal.SIGTERM, before)
