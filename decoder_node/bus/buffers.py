"""The memory behind a slot."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from common.bus import memfd
from common.bus.layout import Layout, Packed, Pixels
from common.bus.protocol import MemoryKind


class Exportable(Protocol):
    def exported(self) -> AbstractContextManager[tuple[int, Layout]]: ...

    def close(self) -> None: ...


class Writable(Exportable, Protocol):
    """A buffer of our own: a memfd, or a VA surface to upload to."""

    def write(self, picture: Pixels) -> None: ...


Allocate = Callable[[int, int, MemoryKind], Writable]


class Borrowed(Exportable, Protocol):
    """A buffer that oneVPL owns. Once it is closed, oneVPL may overwrite it and hand it out with the same `id`."""

    @property
    def id(self) -> int: ...


class MemfdBuffer:
    def __init__(self, width: int, height: int) -> None:
        self._layout = Layout.packed(width, height)
        self._fd = memfd.create(self._layout.size)
        self._mapping = memfd.Mapping(self._fd, self._layout.size)
        self._bytes = self._mapping.memory.cast("B")

    @contextmanager
    def exported(self) -> Iterator[tuple[int, Layout]]:
        """Works once. After that the two mappings keep the memory alive, and no fd is spent on it."""
        try:
            yield self._fd, self._layout
        finally:
            os.close(self._fd)

    def write(self, picture: Pixels) -> None:
        if isinstance(picture, Packed):
            self._bytes[: len(picture.y)], self._bytes[len(picture.y) :] = picture.y, picture.uv
        else:
            self._layout.planes(self._bytes).copy_from(picture)

    def close(self) -> None:
        self._mapping.close()
