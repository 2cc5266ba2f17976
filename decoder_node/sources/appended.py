"""Finds where a second MP4 or AVI file starts, if two were joined byte by byte. FFmpeg reads only the first."""

import os
from typing import Any

_HEADER_BYTES = 16
_MAX_BOXES = 1000


class Boxes:
    """Steps through a file's outermost boxes. `next` is where the next header is, until there is no more to learn."""

    def __init__(self) -> None:
        self.next: int | None = 0
        self.appended_at: int | None = None
        self._indexed, self._count = False, 0

    def step(self, at: int, header: bytes) -> None:
        riff, kind = header.startswith(b"RIFF"), header[4:8]
        size = 8 + int.from_bytes(kind, "little") if riff else int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        self.next, self._count = None, self._count + 1
        if self._indexed and (header[8:12] == b"AVI " if riff else kind == b"ftyp"):
            self.appended_at = at
        elif (at or riff or kind == b"ftyp") and 8 <= size < 2**62 - at and self._count < _MAX_BOXES:
            self.next, self._indexed = at + size, self._indexed or riff or kind == b"moov"


def in_file(path: str) -> int | None:
    boxes = Boxes()
    with open(path, "rb") as file:
        while (at := boxes.next) is not None:
            boxes.step(at, os.pread(file.fileno(), _HEADER_BYTES, at))
    return boxes.appended_at


class Watched:
    """A pipe or a download, whose boxes are followed as FFmpeg reads them, since it cannot be read again."""

    def __init__(self, file: Any) -> None:
        self.boxes, self.name, self._file = Boxes(), file.name, file
        self._position, self._tail = 0, b""

    def read(self, size: int) -> bytes:
        data: bytes = self._file.read(size)
        self._position += len(data)
        if self.boxes.next is not None:
            seen = self._tail + data
            start, self._tail = self._position - len(seen), seen[-_HEADER_BYTES:]
            while (at := self.boxes.next) is not None and start <= at <= self._position - _HEADER_BYTES:
                self.boxes.step(at, seen[at - start :][:_HEADER_BYTES])
        return data

    def seekable(self) -> bool:
        return hasattr(self._file, "seek")

    def seek(self, offset: int, whence: int) -> int:
        self._position, self._tail = int(self._file.seek(offset, whence)), b""
        return self._position

    def tell(self) -> int:
        return self._position
