"""What every back end yields: a decoded frame that costs nothing more unless it is wanted."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from av import Packet, VideoFrame

from common.bus.layout import Pixels
from common.bus.protocol import MemoryKind
from common.geometry import Canvas, Fractions
from decoder_node.bus.buffers import Borrowed
from decoder_node.picture.original import Original
from decoder_node.picture.placement import Placement


class Filled(NamedTuple):
    """A picture that is now in a slot. `for_preview` gives a frame, and whether it is already cropped."""

    slot: int
    placement: Placement
    pixels: Callable[[], Pixels]
    for_preview: Callable[[], tuple[VideoFrame, bool]]


class Kept(NamedTuple):
    """A full-size picture, and the placement of its whole view. Whoever asked for it closes it."""

    original: Original
    placement: Placement


@dataclass(slots=True)
class Picture:
    """Valid until the next one is asked for. `fill` fits it into a slot, unless it proves damaged.

    A frame that was left undecoded has no `fill`. A video's `download` gives the same pixels, and takes no slot.
    An image has its `path`, and its name for results in `file`. A doze says why a frame was `passed_over`.
    `keep` may fail to give the full-size picture only if `Slots.keeps_pictures` has just turned true.
    """

    decoder: str
    timestamp: float | None
    fill: Callable[[], Filled | None] | None
    file: str | None = None
    download: Callable[[], Pixels] | None = None
    path: str | None = None
    passed_over: Literal["unchanged", "shed"] | None = None
    keep: Callable[[], Kept | None] | None = None


Packets = Iterable["Packet[Any]"]
Decode = Callable[[Packets], Generator[Picture, None, None]]
"""Decodes a run of packets, to the last frame. The next run starts afresh, as after a seek."""


class Slots(Protocol):
    """What a back end needs of the pool. `canvas`, `budget` and `keeps_pictures` may change between two pictures."""

    canvas: Canvas
    crop: Fractions | None
    memory: MemoryKind
    budget: int
    keeps_pictures: bool

    def write(self, picture: Pixels) -> int: ...

    def hold(self, buffer: Borrowed) -> int: ...

    def renew(self) -> None: ...

    def release_pictures(self) -> None: ...
