"""Gives each format of `framebus export` its inputs: results, rules and sources."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import ImageFont

from common.errors import UsageError
from framebus_tools.analytics.export import coco, csv, mot, video
from framebus_tools.analytics.export.destination import Destination, writing_to
from framebus_tools.analytics.export.sequences import Sequence, sequences_in
from framebus_tools.analytics.export.tracking import needs_tracker
from framebus_tools.analytics.stored_files import files_of
from framebus_tools.extras import require_extra
from framebus_tools.run.archive.manifest import Entry, entries_in
from framebus_tools.run.jobs.identity import size_and_time, source_of, stats_of
from framebus_tools.settings import ExportSettings
from framebus_tools.site.rules import SiteRules, read_rules
from framebus_tools.site.shapes import Rules

log = logging.getLogger(__name__)

_Plan = list[tuple[Sequence, Rules, Path]]  # with the file that each goes to


def write_export(paths: Iterable[Path], settings: ExportSettings, given: Mapping[str, Any]) -> None:
    """`given` holds the flags that override the site's."""
    files = files_of(paths)
    parents = {file.parent for file in files}
    entries = {folder / entry.output: entry for folder in parents for entry in entries_in(folder)}
    with sequences_in(files, settings.channel) as sequences:
        sources = _sources(sequences, entries, settings.input) if settings.format == "video" else []
        inputs: list[str | Path] = [*files, *entries, *(folder / "manifest.json" for folder in parents), *sources]
        inputs += (entry.input for entry in entries.values())
        inputs += (file for sequence in sequences for file in sequence.files)
        inputs += filter(None, (settings.config, settings.annotations, settings.font))
        with writing_to(settings.output, inputs) as destination:
            if settings.format == "csv":
                with destination.text(destination.file(), csv.ENCODING) as file:
                    csv.write(sequences, file, settings.empty_frames)
            elif settings.format == "coco":
                with destination.text(destination.file()) as file:
                    coco.write(sequences, file, settings.annotations, settings.dataset)
            elif settings.format == "mot":
                for sequence, rules, path in _plan(sequences, ".txt", destination, settings, given):
                    with destination.text(path) as file:
                        mot.write(sequence, rules, file)
            else:
                plan = _plan(sequences, ".mp4", destination, settings, given)
                _write_videos(plan, sources, destination, settings.font)


def _plan(
    sequences: list[Sequence], suffix: str, destination: Destination, settings: ExportSettings, given: Mapping[str, Any]
) -> _Plan:
    rules = _rules(sequences, read_rules(settings.config, given), settings)
    paths = destination.files_for([sequence.name for sequence in sequences], suffix)
    if any(map(needs_tracker, sequences, rules)):
        require_extra("track", "scipy")
    for sequence, path in zip(sequences, paths, strict=True) if len(paths) > 1 else ():
        log.info("%s is for channel %s of %s", path, sequence.channel, sequence.source or sequence.place)
    return list(zip(sequences, rules, paths, strict=True))


def _write_videos(plan: _Plan, sources: list[str], destination: Destination, font: str | None) -> None:
    if font:
        _check_font(font)
    drafts = [destination.draft(path) for _, _, path in plan]
    with _progress(sum(len(sequence) for sequence, _, _ in plan)) as advance:
        for (sequence, rules, _), source, draft in zip(plan, sources, drafts, strict=True):
            video.write(sequence, rules, source, draft, font, advance)


def _rules(sequences: list[Sequence], site: SiteRules, settings: ExportSettings) -> list[Rules]:
    config, camera = settings.config, settings.camera
    site.check_camera(camera, config)
    cameras = [camera or sequence.channel for sequence in sequences]
    if site.cameras and (unknown := sorted(set(cameras) - site.cameras.keys())):
        complaint = f"{config} has no camera {', '.join(unknown):.200}"
        if len(unknown) == len(set(cameras)):
            raise UsageError(f"{complaint}: say with --camera whose rules these results take")
        log.warning("%s, so those results have no zones or lines", complaint)
    rules = list(map(site.of, cameras))
    return rules if settings.format == "video" else [replace(each, zones={}, lines={}) for each in rules]


def _sources(sequences: list[Sequence], entries: Mapping[Path, Entry], moved_to: str | None) -> list[str]:
    sources = [_source(sequence, entries.get(sequence.place), moved_to) for sequence in sequences]
    if moved_to and len(set(sources)) < len({sequence.source for sequence in sequences}):
        raise UsageError(f"-i {moved_to} cannot stand for several sources: export their results one at a time")
    return sources


def _source(sequence: Sequence, entry: Entry | None, moved_to: str | None) -> str:
    """A local file or folder, which is still what was analysed."""
    if not sequence.source:
        raise UsageError(f"channel {sequence.channel} is a camera, so there is no file to draw on: see --channel")
    if not moved_to:
        places = [entry.input, sequence.source] if entry else [sequence.source]
    elif sequence.is_video and os.path.isdir(moved_to):
        places = [os.path.join(moved_to, os.path.basename(sequence.source))]
    else:
        places = [moved_to]
    if not (path := next((place for place in places if os.path.isfile(place) or os.path.isdir(place)), None)):
        advice = "-i must be a local file or folder" if moved_to else "say where it is with -i"
        raise UsageError(f"cannot find {'the source of ' + sequence.name if moved_to else places[0]}: {advice}")
    try:
        _require_unchanged(path, sequence, entry, may_be_copy=bool(moved_to))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return path


def _require_unchanged(path: str, sequence: Sequence, entry: Entry | None, may_be_copy: bool) -> None:
    """By a hash of its content. Where the results have none, by its size and date."""
    if entry and entry.source and os.path.isabs(entry.input):  # an address's is not of its content
        if source_of(path) != entry.source:
            raise UsageError(f"{path} is not what was analysed: its content differs")
        return
    size, modified_ns = size_and_time(stats_of(path).values())
    if entry and entry.size and size != entry.size:
        raise UsageError(f"{path} is not what was analysed: it has {size} bytes, and that had {entry.size}")
    stored_at = max(sequence.read_at, sequence.place.stat().st_mtime)
    if not may_be_copy and (modified_ns != entry.modified_ns if entry else modified_ns / 1e9 > stored_at):
        raise UsageError(f"{path} has changed since it was analysed. If it is only a copy, give it with -i")


def _check_font(path: str) -> None:
    try:
        ImageFont.truetype(path)
    except OSError:
        raise UsageError(f"--font {path} is missing, or is no TrueType or OpenType font") from None


@contextmanager
def _progress(frames: int) -> Iterator[Callable[[], None]]:
    """Gives what to call after each frame. The bar shows only on a terminal."""
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), "frames"
    times = progress.TimeElapsedColumn(), progress.TimeRemainingColumn()
    terminal = console.Console(stderr=True, quiet=not sys.stderr.isatty())
    with progress.Progress(*columns, *times, console=terminal, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("", total=frames)
        yield lambda: bar.advance(task)
