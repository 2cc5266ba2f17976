"""Tells inputs apart by their content: a moved recording is the same source, and a new one under its name is not."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator

from decoder_node.sources import folders

_SAMPLE_BYTES = 1 << 16
_DIGITS = 32


def source_of(path: str) -> str:
    """Of a file, or of a folder's images. Raises OSError if it cannot be read, or is a pipe or a device."""
    digest = hashlib.sha256()
    for part in _folder_parts(path) if os.path.isdir(path) else _file_parts(path):
        digest.update(part)
    return digest.hexdigest()[:_DIGITS]


def stats_of(path: str) -> dict[str, os.stat_result]:
    """Of a file, or of each of a folder's images. What is missing is left out."""
    return {file: os.stat(file) for file in folders.images_in(path) if os.path.exists(file)}


def size_and_time(stats: Collection[os.stat_result]) -> tuple[int, int]:
    """A manifest's `size` and `modified_ns`."""
    return sum(info.st_size for info in stats), max((info.st_mtime_ns for info in stats), default=0)


def _file_parts(path: str) -> Iterator[bytes]:
    """Its size, and its start, middle and end. Some recorders pad every file to one size with zeros."""
    info = os.stat(path)
    if not stat.S_ISREG(info.st_mode):  # what we read from a pipe would be lost to its decoder
        raise OSError(0, "it is not a regular file", path)
    yield b"%d\0" % info.st_size
    last = max(0, info.st_size - _SAMPLE_BYTES)
    with open(path, "rb") as file:
        for offset in sorted({0, last // 2, last}):
            yield os.pread(file.fileno(), _SAMPLE_BYTES, offset)


def _folder_parts(folder: str) -> Iterator[bytes]:
    """Its images' names and sizes, and some content too, since numbered bitmaps have the same of both everywhere."""
    images = [path for path in folders.images_in(folder) if os.access(path, os.R_OK)]
    for path in images:
        yield b"%s\0%d\0" % (os.fsencode(os.path.relpath(path, folder)), os.path.getsize(path))
    for index in sorted({0, len(images) // 2, len(images) - 1}) if images else ():
        yield from _file_parts(images[index])
