"""What every back end yields: a decoded frame that costs nothing more unless it is wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from common.geometry import Canvas, Rect
from common.layout import Planes
from common.protocol import MemoryKind
from decoder_node.buffers import Borrowed
from decoder_node.orientation import Orientation


@dataclass(frozen=True)
class Placement:
    """A frame's upright size, and the part of the canvas that it fills."""

    width: int
    height: int
    rect: Rect
    orientation: Orientation

    @classmethod
    def of(cls, width: int, height: int, pixel_aspect: float, orientation: Orientation, canvas: Canvas) -> "Placement":
        aspect = width * pixel_aspect / height
        rect = canvas.place(1 / aspect if orientation.transpose else aspect)
        return cls(*orientation.size(width, height), rect, orientation)


@dataclass(slots=True)
class Picture:
    """Valid until the next one is asked for. `fill` fits it into a slot, unless it proves damaged."""

    decoder: str
    stamp: float | None
    fill: Callable[[], tuple[int, Placement] | None]
    file: str | None = None


class Slots(Protocol):
    """What a back end needs of the pool."""

    canvas: Canvas
    memory: MemoryKind
    budget: int

    def write(self, picture: Planes) -> int: ...

    def hold(self, buffer: Borrowed) -> int: ...

    def renew(self) -> None: ...
