"""From `-i` and `--input-list` to sources. A folder stands for each video below it, and one channel of its images."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Final

from common.errors import UsageError
from common.sanitize import printable, redact
from common.text import read_text
from decoder_node import recorded
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources import address, folders
from decoder_node.sources.pipe import Pipe
from decoder_node.sources.source import Source, split_inputs
from framebus_tools.run.jobs.job import Job
from framebus_tools.settings import RunSettings

log = logging.getLogger(__name__)

MAX_SOURCES = 100_000
_UNICODE_FORMS: Final = ("NFC", "NFD")  # macOS and the rest spell accents differently
_LEGACY_ENCODINGS = ("cp1252", "cp437")  # a name on disk may have the list's own bytes, which are not UTF-8


def gather(run: RunSettings, settings: DecoderSettings) -> list[Job]:
    """A file that is missing keeps its channel, as a job that has already failed."""
    names = [name for value in run.input for name in split_inputs(value)]
    if run.input_list:
        names += _read_list(run.input_list)
    if not names:
        raise UsageError("there is no source: give -i, --input-list or -c")
    jobs: list[Job] = []
    for source, error in (found for name in names for found in _expand(name, settings)):
        if error := error or _untimed(source, settings):
            log.error("%s", error)
        jobs.append(Job(str(len(jobs)), source, settings, error=error, done=bool(error)))
        if len(jobs) > MAX_SOURCES:
            raise UsageError(f"there are more than {MAX_SOURCES} sources, which is the limit for one run")
    _require_distinct([job.source.pipe for job in jobs if job.source.pipe])
    _check_start(jobs, settings, named_each=len(jobs) == len(names) and not run.input_list)
    return jobs


def _untimed(source: Source, settings: DecoderSettings) -> SourceError | None:
    """Its decoder would find this too, but a wrong pattern should not cost a process for each file."""
    try:
        recorded.check(source, settings)
    except SourceError as error:
        return error
    return None


def _check_start(jobs: list[Job], settings: DecoderSettings, named_each: bool) -> None:
    """Files that are named one by one may be from several cameras, at one time. Those of an archive are not."""
    files = sum(not job.done and (job.source.may_be_recording or not job.source.camera) for job in jobs)
    if isinstance(settings.start, datetime) and files > 1:
        fault = f"--start-time is one time, for {files} files. If they were shot in turn, give a pattern of their names"
        if not named_each:
            raise UsageError(f"{fault}. If they all start then, name each with -i")
        log.warning("%s", fault)


def _expand(name: str, settings: DecoderSettings) -> Iterator[tuple[Source, SourceError | None]]:
    try:
        source = Source.given(name, settings)
    except SourceError as error:
        yield Source("video", printable(redact(name)), (os.path.abspath(name),)), error
        return
    if source.kind == "images" and os.path.isdir(source.locations[0]):
        yield from _expand_folder(name if os.path.isdir(name) else source.locations[0], source)
    else:
        yield source, None


def _expand_folder(folder: str, images: Source) -> Iterator[tuple[Source, SourceError | None]]:
    entries, kinds = folders.scan(folder), set[str]()
    folders.log_left_out(entries)
    for path, kind, reason in entries:
        if kind in ("video", "unreadable"):
            video = Source("video", printable(path), (os.path.abspath(path),))
            yield video, SourceError(f"{video.name}: {reason}") if reason else None
        elif kind == "image" and kind not in kinds:
            yield replace(images, surveyed=True), None
        kinds.add(kind)
    if kinds <= {"other"}:
        yield images, SourceError(f"{images.name}: the folder holds no video or image")


def _require_distinct(pipes: list[Pipe]) -> None:
    """Two readers would each get some of a pipe's bytes."""
    seen = set()
    for pipe in pipes:
        info = os.stat(pipe.fd or pipe.path)
        if (info.st_dev, info.st_ino) in seen:
            raise UsageError(f"{pipe.name} is given twice, and a pipe can be read only once")
        seen.add((info.st_dev, info.st_ino))


def _read_list(path: str) -> list[str]:
    """One source a line, relative to the list. Blank lines and lines that start with # are left out."""
    folder = os.path.dirname(path) if os.path.isfile(path) and not path.startswith("/dev/") else ""
    lines = (line.strip(" \t\xa0\ufeff\u200b") for line in re.split(r"[\r\n]", read_text(path)))
    return [_locate(line, folder) for line in lines if line and not line.startswith("#")]


def _locate(line: str, folder: str) -> str:
    """The line as it stands if that exists; else without quotes, or with Windows' separators turned."""
    bare = line[1:-1] if len(line) > 1 and line[0] == line[-1] and line[0] in "\"'" else line
    if address.ADDRESS.match(bare):
        return bare
    forms = [line, bare, bare.replace("\\", "/")]
    forms += [unicodedata.normalize(form, forms[-1]) for form in _UNICODE_FORMS]
    forms += [os.fsdecode(bare.encode(name, "replace")) for name in _LEGACY_ENCODINGS]
    paths = [os.path.join(folder, form) for form in forms]
    return next(filter(os.path.exists, paths), paths[1])
