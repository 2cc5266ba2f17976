"""Collects a back end's pictures in memory, for tools that decode without a bus."""

from dataclasses import dataclass, field

from common.bus.layout import Pixels, Planes
from common.bus.protocol import MemoryKind
from common.errors import FramebusError
from common.geometry import Canvas, Fractions
from decoder_node.bus.buffers import Borrowed


@dataclass
class PictureCollector:
    """Stands in for a decoder's pool, and keeps every picture."""

    canvas: Canvas
    crop: Fractions | None = None
    memory: MemoryKind = "memfd"
    budget: int = 2
    keeps_pictures: bool = False
    pictures: list[Planes] = field(default_factory=list)

    def write(self, picture: Pixels) -> int:
        self.pictures.append(Planes(*(plane.copy() for plane in picture.arrays())))
        return 0

    def hold(self, buffer: Borrowed) -> int:
        raise FramebusError("a collector holds no surfaces")

    def renew(self) -> None:
        pass

    def release_pictures(self) -> None:
        pass
