"""Finds where a second file starts in one that FFmpeg has read to its end, as after `cat`.

An MP4's or AVI's boxes tell its end, and its padding may hold anything. In other formats, all that follows the
packets is searched.
"""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from decoder_node import watchdog
from decoder_node.sources.byte_stream import CHUNK_BYTES

_STARTS = {  # by FFmpeg's name for the format, with the bytes that come before each pattern
    "mov": (4, rb"ftyp(?<=\0\0\0.ftyp)(?!hei|mif1|avif)"),
    "avi": (0, rb"RIFF....AVI "),
    "matroska": (0, rb"\x1aE\xdf\xa3.{1,8}B[\x82\x86]"),
    "flv": (0, rb"FLV\x01.\0\0\0\x09"),
    "asf": (0, rb"0&\xb2u\x8ef\xcf\x11"),
    "wtv": (0, rb"\xb7\xd8\0 7I\xda\x11"),
    "mxf": (0, rb"\x06\x0e\+4\x02\x05\x01\x01\r\x01\x02\x01\x01\x02"),
    "nut": (0, rb"nut/multimedia"),
    "ivf": (0, rb"DKIF\0\0 \0"),
    "y4m": (0, rb"YUV4MPEG2 W"),
    "ogg": (0, rb"OggS\0\x02\0{8}"),
    "mpeg": (2, rb"\x01\xba(?<=\0\0\x01\xba).{8,17}\0\0\x01\xbb"),
    "mpegts": (0, rb"G@(?:\0.\0\0\xb0|\x11.\0B\xf0)"),
}
_REPEATED = "mpeg", "mpegts"  # their starts come all through a file
_HEADER_BYTES = 32
_MAX_BOXES = 1000
_MAX_HELD_BYTES = 1 << 25


class End(NamedTuple):
    """`size` is as far as the file was searched."""

    appended_at: int | None
    size: int


class Watched:
    """A file whose bytes are looked at as FFmpeg reads them, since a pipe or a download cannot be read again."""

    def __init__(self, file: Any) -> None:
        self.name, self._file, self._boxes = getattr(file, "name", ""), file, _Boxes()
        self._held, self._held_at, self._found = bytearray(), 0, list[tuple[int, str]]()

    def read(self, size: int) -> bytes:
        data: bytes = self._file.read(size)
        self._held += data
        while (at := self._boxes.next) is not None and self._held_at <= at <= self.tell() - _HEADER_BYTES:
            self._boxes.step(at, bytes(self._held[at - self._held_at :][:_HEADER_BYTES]))
        if len(self._held) > _MAX_HELD_BYTES:
            self._search()
        return data

    def seekable(self) -> bool:
        return hasattr(self._file, "seek")

    def seek(self, offset: int, whence: int) -> int:
        if (position := int(self._file.seek(offset, whence))) != self.tell():
            self._held, self._held_at = bytearray(), position
        return position

    def tell(self) -> int:
        return self._held_at + len(self._held)

    def forget(self, before: int) -> None:
        """For bytes that have proved to be packets."""
        if (count := min(before - self._held_at, len(self._held) - _HEADER_BYTES)) > 0:
            del self._held[:count]
            self._held_at += count

    def end(self, read_to: int, form: str) -> End:
        """Reads and searches the rest of the file, from `read_to` on."""
        if self._boxes.is_boxed:
            return End(self._boxes.appended_at, read_to)
        self.forget(read_to)
        if self.seekable() and not self._held_at <= read_to <= self.tell():
            self.seek(read_to, os.SEEK_SET)
        while True:
            ended = not self.read(CHUNK_BYTES)
            watchdog.progress.set()
            self._search()
            found = [at for at, name in self._found if at >= read_to and not (name == form and form in _REPEATED)]
            if found or ended:
                return End(min(found, default=None), self.tell())
            self._found.clear()

    def _search(self) -> None:
        self._found += [(self._held_at + at, name) for at, name in _starts_in(self._held)]
        self.forget(self.tell())


def end_of_file(path: str, read_to: int, form: str) -> End:
    boxes = _Boxes()
    with open(path, "rb") as file:
        while (at := boxes.next) is not None:
            boxes.step(at, os.pread(file.fileno(), _HEADER_BYTES, at))
        return End(boxes.appended_at, read_to) if boxes.is_boxed else Watched(file).end(read_to, form)


class _Boxes:
    """Steps through a file's outermost boxes. `next` is where the next header is, until there is no more to learn."""

    def __init__(self) -> None:
        self.next: int | None = 0
        self.appended_at: int | None = None
        self.is_boxed, self._count = False, 0

    def step(self, at: int, header: bytes) -> None:
        riff, kind = header.startswith(b"RIFF"), header[4:8]
        size = 8 + int.from_bytes(kind, "little") if riff else int.from_bytes(header[:4])
        size = int.from_bytes(header[8:16]) if size == 1 else size
        self.next, self._count = None, self._count + 1
        if self.is_boxed and any(start == 0 for start, _ in _starts_in(header)):
            self.appended_at = at
        elif (at or riff or kind == b"ftyp") and 8 <= size < 2**62 - at and self._count < _MAX_BOXES:
            self.next, self.is_boxed = at + size, self.is_boxed or riff or kind == b"moov"


def _starts_in(data: bytes | bytearray) -> Iterator[tuple[int, str]]:
    """The first of each format."""
    for name, (before, pattern) in _STARTS.items():
        if match := re.search(pattern, data, re.DOTALL):
            yield match.start() - before, name
