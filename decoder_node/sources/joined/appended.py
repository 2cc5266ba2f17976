"""Finds where other files start in a recording, as after `cat`, among the bytes that FFmpeg made no packets of."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from decoder_node import watchdog
from decoder_node.sources.byte_stream import CHUNK_BYTES

RAW_VIDEO = "raw"  # H.264, HEVC, MPEG-1, MPEG-2 or MPEG-4 with no container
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
    "yuv4mpegpipe": (0, rb"YUV4MPEG2 W"),
    "ogg": (0, rb"OggS\0\x02\0{8}"),
    "mpeg": (2, rb"\x01\xba(?<=\0\0\x01\xba).{8,17}\0\0\x01\xbb"),
    "mpegts": (0, rb"G@(?:\0.\0\0\xb0|\x11.\0B\xf0)"),
    RAW_VIDEO: (2, rb"\x01(?<=\0\0\x01)(?:['Gg].{4,200}\0\0\x01[(Hh]|@\x01\x0c|[\xb0\xb3].{1,140}\0\0\x01[\xb5\xb8])"),
}
_PATTERNS = [(form, before, re.compile(pattern, re.DOTALL)) for form, (before, pattern) in _STARTS.items()]
_BOX_KIND = re.compile(rb"[ -~]{4}")
_PADDING = b"\0\xff"
_HEADER_BYTES = 32
_OVERLAP_BYTES = 256  # more than any pattern
_MAX_HELD_BYTES = 1 << 25


class Start(NamedTuple):
    at: int
    form: str


class ScannedFile:
    """A file whose bytes are held as FFmpeg reads them, since a pipe or a download cannot be read again.

    If too many are held, it keeps only the starts among them. `filled_to` is where its last padding begins, so far.
    """

    def __init__(self, file: Any) -> None:
        self.name, self._file, self._boxes = getattr(file, "name", ""), file, _Boxes()
        self._held, self._held_at, self._found = bytearray(), 0, list[Start]()
        self.filled_to = self._position = self._largest_packet = 0

    def read(self, size: int) -> bytes:
        if not self._holds(self._position):
            self._held_at = self._position
        del self._held[self._position - self._held_at :]
        data: bytes = self._file.read(size)
        if filled := len(data.rstrip(_PADDING)):
            self.filled_to = max(self.filled_to, self._position + filled)
        self._held += data
        self._position += len(data)
        self._boxes.step_through(self._held, self._held_at)
        self.expect(size)  # FFmpeg asks for a large packet in one piece, if it knows its size
        if len(self._held) > _MAX_HELD_BYTES + self._largest_packet:
            self._found += _starts_in(self._held, self._held_at)
            self.forget(self.tell())
        return data

    def seekable(self) -> bool:
        return hasattr(self._file, "seek")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """What is held stays until the next read, since FFmpeg also seeks just to learn the size."""
        self._position = int(self._file.seek(offset, whence))
        return self._position

    def tell(self) -> int:
        return self._position

    def expect(self, packet_bytes: int) -> None:
        """Raises the limit on held bytes to fit a packet of this size, so that packets are not searched."""
        self._largest_packet = max(self._largest_packet, packet_bytes)

    def forget(self, before: int) -> None:
        """Drops the held bytes before that position, once they are known to be packets."""
        if (count := min(before - self._held_at, len(self._held) - _OVERLAP_BYTES)) > 0:
            del self._held[:count]
            self._held_at += count

    def starts_between(self, begin: int, end: int) -> list[Start]:
        """The files that start in that range. It searches only bytes that have been read."""
        first = max(begin, self._held_at)
        held = self._held[first - self._held_at : max(0, end - self._held_at)]
        return [start for start in self._found if begin <= start.at < end] + _starts_in(held, first)

    def starts_from(self, begin: int, end: float = math.inf) -> Iterator[Start]:
        """The files that start from `begin` on. It reads further, so FFmpeg must not be reading this object."""
        self._skip_to(begin)
        while self.tell() < end and self._read_on():
            yield from self.starts_between(begin, int(min(end, self.tell())))
            self.forget(begin := max(begin, self.tell() - _OVERLAP_BYTES))
        yield from self.starts_between(begin, int(min(end, self.tell())))

    def walk_boxes(self) -> tuple[list[Start], int]:
        """Reads on through an MP4 or AVI. Gives the files that start among its boxes, and where the whole boxes end."""
        boxes, size = self._boxes, self.seek(0, os.SEEK_END) if self.seekable() else math.inf
        while not boxes.ended and boxes.next < size:
            self._skip_to(boxes.next)
            if not self._read_on():
                size = self.tell()
                break
        return boxes.starts, boxes.next if boxes.next <= size else boxes.last

    def _holds(self, position: int) -> bool:
        return 0 <= position - self._held_at <= len(self._held)

    def _skip_to(self, position: int) -> None:
        if self.seekable():
            self.forget(position)
            self.seek(self._held_at + len(self._held) if self._holds(position) else position)

    def _read_on(self) -> bool:
        watchdog.progress.set()
        return bool(self.read(CHUNK_BYTES))


class _Boxes:
    """Steps through a file's outermost boxes, and those of the files joined to it. What is inside may be anything."""

    def __init__(self) -> None:
        self.last = self.next = 0
        self.starts: list[Start] = []
        self.ended = False

    def step_through(self, data: bytearray, at: int) -> None:
        while not self.ended and 0 <= (offset := self.next - at) <= len(data) - _HEADER_BYTES:
            self._step(data[offset : offset + _HEADER_BYTES])

    def _step(self, header: bytearray) -> None:
        if self.next:
            self.starts += [start for start in _starts_in(header, self.next) if start.at == self.next]
        size, kind = int.from_bytes(header[:4]), header[4:8]
        if header.startswith(b"RIFF"):
            size, kind = 8 + int.from_bytes(kind, "little"), header[8:12]
        elif size == 1:
            size = int.from_bytes(header[8:16])
        self.ended = size < 8 or not _BOX_KIND.match(kind)
        if not self.ended:
            self.last, self.next = self.next, self.next + size


def _starts_in(data: bytearray, at: int) -> list[Start]:
    """The first of each format, in order. `at` is the data's place in the file."""
    matches = ((form, before, pattern.search(data)) for form, before, pattern in _PATTERNS)
    return sorted(Start(at + match.start() - before, form) for form, before, match in matches if match)
