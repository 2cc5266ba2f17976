"""Chooses a video's back end, checks its first picture, and falls back to software if need be."""

import logging
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from functools import cache, partial
from typing import TYPE_CHECKING, Self

from av import VideoFrame

from common.bus.protocol import MemoryKind, Welcome
from common.errors import MAY_BE_WRONG, FramebusError, ProtocolError, UsageError
from common.geometry import Rect
from common.gpu.render_nodes import intel_render_node
from decoder_node.backends import software
from decoder_node.backends.table import BACKENDS, SOFTWARE, Backend
from decoder_node.bus.buffers import MemfdBuffer, Writable
from decoder_node.errors import DeviceLost, NoKeyFrame, NoPicture, SourceError, UnfitSource
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Decode, Picture, Slots
from decoder_node.sources.container import Video

if TYPE_CHECKING:
    from common.gpu.va import Display

log = logging.getLogger(__name__)

_NOT_THE_GPUS_FAULT = (SourceError, UnfitSource, UsageError, ProtocolError)
_MAX_GPU_FAILURES = 3

Schedule = Callable[[Video, Decode], Generator[Picture, None, None]]
"""Decides which of a video's packets are decoded, and when. It gives a picture for each frame all the same."""


def decode_all(video: Video, decode: Decode) -> Generator[Picture, None, None]:
    return decode(video.packets())


class Backends:
    """Owns the VA display, for oneVPL and for uploads. `choice` is `--decoder`, and `warning` is for the status."""

    def __init__(self, choice: str, welcome: Welcome) -> None:
        self._choice, self._welcome = choice, welcome
        self._stack, self._opening = ExitStack(), threading.Lock()
        self._display: Display | None = None
        self._logged = self.warning = ""
        self._failures: list[str] = []  # the GPU's failures since it last decoded a source to its end

    def allocate(self, width: int, height: int, memory: MemoryKind) -> Writable:
        """Makes the buffer for a slot. Any thread may call it."""
        if memory == "memfd":
            return MemfdBuffer(width, height)
        return self._open_display().create_surface(width, height)

    def pictures(self, video: Video, slots: Slots, schedule: Schedule = decode_all) -> Generator[Picture, None, None]:
        backend, why_not = BACKENDS.get(self._choice) or self._first_that_suits(video), ""
        if self._choice == "auto" and len(self._failures) >= _MAX_GPU_FAILURES:
            why_not = f" (not {backend.name}: {self._failures.pop()})"  # it gets one more try at the next opening
            backend = SOFTWARE
        with ExitStack() as stack:
            try:
                first, rest = self._start(backend, video, slots, schedule, stack)
            except _NOT_THE_GPUS_FAULT:
                raise
            except FramebusError as error:
                if self._choice == backend.name and isinstance(error, DeviceLost) and self._failures:
                    raise  # it has worked for this source, so it may again
                if self._choice == backend.name and not isinstance(error, NoKeyFrame):
                    raise UsageError(
                        f"{video.source.name}: --decoder {backend.name} is not available: {error}"
                    ) from None
                stack.close()
                backend, why_not = SOFTWARE, f" (not {backend.name}: {error})"
                first, rest = self._start(backend, video, slots, schedule, stack)
            self._log_once(f"decoder: {backend.name}{why_not}")
            video.commit()
            yield first
            yield from rest
            if backend is not SOFTWARE:
                self._failures.clear()

    def note_failure(self, error: DeviceLost) -> None:
        self._failures = [*self._failures[1 - _MAX_GPU_FAILURES :], str(error)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _first_that_suits(self, video: Video) -> Backend:
        return next(backend for backend in BACKENDS.values() if backend.suits(video, self._welcome))

    def _start(
        self, backend: Backend, video: Video, slots: Slots, schedule: Schedule, stack: ExitStack
    ) -> tuple[Picture, Generator[Picture, None, None]]:
        reference = cache(partial(software.first_frame, video))
        decode = stack.enter_context(backend.load(self._open_display)(video, slots, reference))
        pictures = stack.enter_context(closing(schedule(video, decode)))
        if (first := next(pictures, None)) is None:
            if backend is SOFTWARE:
                raise NoPicture(video.source.name)
            raise FramebusError("the GPU decoded no frame")
        mismatch = backend.on_mismatch and _mismatch(first, reference(), video.pixel_aspect, slots)
        if mismatch and (self._choice == "auto" or backend.on_mismatch == "error"):
            raise FramebusError(mismatch)
        self._warn(f"{MAY_BE_WRONG}: with --decoder {backend.name}, {mismatch}" if mismatch else "")
        return first, pictures

    def _warn(self, warning: str) -> None:
        if warning and not self.warning:
            log.warning("%s. Run `framebus doctor`, and use --decoder auto to fall back", warning)
        self.warning = warning

    def _open_display(self) -> "Display":
        with self._opening:
            if self._display is None:
                render_node = self._welcome.render_node or intel_render_node()
                from common.gpu.va import Display

                self._display = self._stack.enter_context(Display(render_node))
            return self._display

    def _log_once(self, choice: str) -> None:
        if choice != self._logged:
            log.info("%s", choice)
        self._logged = choice


def _mismatch(picture: Picture, reference: VideoFrame, pixel_aspect: float, slots: Slots) -> str | None:
    """Compares a GPU's picture with FFmpeg's of the same frame. Returns a message if they differ."""
    from common.gpu.comparison import TOLERANCE, difference  # it needs numpy

    assert picture.download
    expected, placement = Fitter(slots.crop).fit(reference, pixel_aspect, slots.canvas)
    levels = difference(picture.download(), expected, placement.rect)
    if slots.keeps_pictures and picture.keep and (kept := picture.keep()):  # views may go through another scaler
        part = placement.part
        at = placement.view(Rect(part.x + part.width // 4, part.y, -(-part.width // 2), part.height), slots.canvas)
        with closing(kept.original) as original:
            levels = max(levels, difference(original.download(at), Fitter().cut(reference, at), at.rect))
    return f"its first picture differs from FFmpeg's by {levels:.0f} levels" if levels > TOLERANCE else None
