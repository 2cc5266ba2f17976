"""Tiles and crops of decoded surfaces. They go through libva, because a oneVPL session scales to one size only."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from common.bus.layout import Planes
from common.geometry import Canvas, Rect
from common.gpu.va import Colours, Display, Processor, Surface
from decoder_node.backends.vpl.session import VplSurface
from decoder_node.bus.buffers import Writable
from decoder_node.picture.placement import Placement

_THINNEST = 16  # the shortest side that the scaler reads, in pixels


class Originals:
    """Cuts views from one source's surfaces. All work on the GPU runs inside `guard`, which translates its errors."""

    def __init__(self, display: Display, colours: Colours, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._display, self._colours, self._guard = display, colours, guard
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._processor: Processor | None = None
        self._scratch: dict[Canvas, Surface] = {}

    def keep(self, surface: VplSurface) -> "GpuOriginal":
        info = surface.info
        return GpuOriginal(self, surface.va, Rect(info.CropX, info.CropY, info.CropW, info.CropH), surface.retain())

    def download(self, original: "GpuOriginal", placement: Placement) -> Planes:
        canvas = placement.canvas
        with self._lock, self._guard():
            if canvas not in self._scratch:
                surface = self._display.create_surface(canvas.width, canvas.height)
                self._scratch[canvas] = self._stack.enter_context(surface)
            self._scale(original, placement, self._scratch[canvas])
            return self._scratch[canvas].read(canvas.width, canvas.height)

    def write(self, original: "GpuOriginal", placement: Placement, target: Surface) -> None:
        with self._lock, self._guard():
            self._scale(original, placement, target)

    def close(self) -> None:
        self._stack.close()

    def _scale(self, original: "GpuOriginal", at: Placement, target: Surface) -> None:
        self._processor = self._processor or self._stack.enter_context(Processor(self._display))
        shown, degrees = original.shown, at.orientation.clockwise_degrees or 0
        part = (at.stored_crop or Rect(0, 0, shown.width, shown.height)).grown(_THINNEST, shown.width, shown.height)
        part = Rect(shown.x + part.x // 2 * 2, shown.y + part.y // 2 * 2, part.width // 2 * 2, part.height // 2 * 2)
        self._processor.scale(original.surface, part, self._colours, degrees, target, at.rect, at.canvas.padding)


@dataclass(frozen=True)
class GpuOriginal:
    """`shown` is the stored frame, within the surface."""

    originals: Originals
    surface: Surface
    shown: Rect
    close: Callable[[], None]

    def download(self, placement: Placement) -> Planes:
        return self.originals.download(self, placement)

    def write(self, placement: Placement, slot: Writable) -> None:
        if isinstance(slot, Surface):
            self.originals.write(self, placement, slot)
        else:
            slot.write(self.download(placement))
