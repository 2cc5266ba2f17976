"""What every back end yields: a decoded frame that costs nothing more unless it is wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from av import VideoFrame

from common.bus.layout import Pixels
from common.bus.protocol import MemoryKind
from common.geometry import Canvas, Fractions
from decoder_node.bus.buffers import Borrowed
from decoder_node.picture.placement import Placement


class Filled(NamedTuple):
    """A picture that is now in a slot. `for_preview` gives a frame, and whether it is already cropped."""

    slot: int
    placement: Placement
    for_preview: Callable[[], tuple[VideoFrame, bool]]


@dataclass(slots=True)
class Picture:
    """Valid until the next one is asked for. `fill` fits it into a slot, unless it proves damaged.

    A frame that was left undecoded has no `fill`. A GPU's has `download`, which gives the same pixels in host memory.
    An image has its `path`, and its name for results in `file`.
    """

    decoder: str
    timestamp: float | None
    fill: Callable[[], Filled | None] | None
    file: str | None = None
    download: Callable[[], Pixels] | None = None
    path: str | None = None


class Slots(Protocol):
    """What a back end needs of the pool. `canvas` and `budget` may change between two pictures."""

    canvas: Canvas
    crop: Fractions | None
    memory: MemoryKind
    budget: int

    def write(self, picture: Pixels) -> int: ...

    def hold(self, buffer: Borrowed) -> int: ...

    def renew(self) -> None: ...
