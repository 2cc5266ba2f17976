"""Tells whether a file has changed."""

import os

FileVersion = tuple[int, ...] | None


def file_version(path: str | os.PathLike[str]) -> FileVersion:
    """A value that changes when the file is written or replaced. None if there is no such file."""
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return None
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
