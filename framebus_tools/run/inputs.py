"""From `-i` and `--input-list` to sources. A folder stands for each video below it, and one channel of its images."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterator
from typing import Final

from common.errors import UsageError
from common.log import printable, redact
from common.text import read_text
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources import address, folders
from decoder_node.sources.source import Source, split_inputs
from framebus_tools.run.job import Job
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
    for name in names:
        try:
            for source in _expand(name, settings):
                jobs.append(Job(str(len(jobs)), source, settings))
                if len(jobs) > MAX_SOURCES:
                    raise UsageError(f"there are more than {MAX_SOURCES} sources, which is the limit for one run")
        except SourceError as error:
            log.error("%s", error)
            missing = Source("video", printable(redact(name)), (os.path.abspath(name),))
            jobs.append(Job(str(len(jobs)), missing, settings, error=error, done=True))
    return jobs


def _expand(name: str, settings: DecoderSettings) -> Iterator[Source]:
    source = Source.parse(name, settings.user, settings.secret)
    if not os.path.isdir(name):
        yield source
        return
    kinds: set[str] = set()
    for path, kind in folders.scan(name):
        if kind == "video":
            yield Source("video", printable(path), (os.path.abspath(path),))
        elif kind == "other":
            log.info("left out %s, which is no video or image", path)
        elif kind not in kinds:
            yield source
        kinds.add(kind)
    if kinds <= {"other"}:
        raise SourceError(f"{source.name}: the folder holds no video or image")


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
