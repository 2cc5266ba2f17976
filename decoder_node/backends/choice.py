"""Picks what decodes a video, and owns the GPU that it may need."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING, Self

from common.bus.protocol import Welcome
from common.errors import FramebusError, ProtocolError, UsageError
from common.gpu.render_nodes import intel_render_node
from decoder_node.backends import software
from decoder_node.bus.buffers import MemfdBuffer, Writable
from decoder_node.bus.pool import Pool
from decoder_node.errors import DeviceLost, SourceError, UnfitSource
from decoder_node.picture.picture import Picture, Slots
from decoder_node.sources.container import Video

if TYPE_CHECKING:
    from common.gpu.va import Display

log = logging.getLogger(__name__)

_NOT_THE_GPUS_FAULT = (SourceError, UnfitSource, UsageError, ProtocolError)
_MAX_GPU_FAILURES = 3
_NVDEC_PIXELS = 1280 * 720


class Backends:
    """The bindings are imported only where there is a GPU: every channel would pay for them in memory."""

    def __init__(self, choice: str, welcome: Welcome) -> None:
        self._choice, self._welcome = choice, welcome
        self._stack = ExitStack()
        self._display: Display | None = None
        self._said = ""
        self._failures: list[str] = []  # of the GPU under way, since it last saw a source through

    def allocate(self, width: int, height: int) -> Writable:
        if self._welcome.memory == "memfd":
            return MemfdBuffer(width, height)
        return self._open_display().create_surface(width, height)

    def pictures(self, video: Video, pool: Pool) -> Generator[Picture, None, None]:
        why_not, name = "", self._candidate(video)
        if self._choice == "auto" and len(self._failures) >= _MAX_GPU_FAILURES:
            why_not = f" (not {name}: {self._failures.pop()})"  # it gets one more chance at the next opening
        elif name != "software":
            with closing({"vpl": self._vpl, "nvdec": self._nvdec}[name](video, pool)) as hardware:
                try:
                    first = next(hardware)
                except _NOT_THE_GPUS_FAULT:
                    raise
                except FramebusError as error:
                    if self._choice == name and isinstance(error, DeviceLost) and self._failures:
                        raise  # it has worked for this source, so it may again
                    if self._choice == name:
                        raise UsageError(f"{video.source.name}: --decoder {name} cannot be had: {error}") from None
                    why_not = f" (not {name}: {error})"
                else:
                    self._say(f"decoder: {name}")
                    video.commit()
                    yield from chain([first], hardware)
                    self._failures.clear()
                    return
        self._say(f"decoder: software{why_not}")
        yield from software.pictures(video, pool)

    def note_failure(self, error: DeviceLost) -> None:
        self._failures = [*self._failures[1 - _MAX_GPU_FAILURES :], str(error)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _candidate(self, video: Video) -> str:
        """NVDEC costs each decoder 150 MB and a CUDA context, which only a large picture repays."""
        if self._choice != "auto":
            return self._choice
        codec = video.stream.codec_context
        if video.settings.key_frames_only or (self._welcome.on_nvidia and codec.width * codec.height < _NVDEC_PIXELS):
            return "software"
        return "nvdec" if self._welcome.on_nvidia else "vpl"

    def _vpl(self, video: Video, pool: Slots) -> Generator[Picture, None, None]:
        display = self._open_display()
        from decoder_node.backends.vpl import backend

        yield from backend.pictures(video, pool, display, verify=self._choice == "auto")

    def _nvdec(self, video: Video, pool: Slots) -> Generator[Picture, None, None]:
        from decoder_node.backends import nvdec

        return nvdec.pictures(video, pool)

    def _open_display(self) -> "Display":
        if self._display is None:
            render_node = self._welcome.render_node or intel_render_node()
            from common.gpu.va import Display

            self._display = self._stack.enter_context(Display(render_node))
        return self._display

    def _say(self, choice: str) -> None:
        if choice != self._said:
            log.info("%s", choice)
        self._said = choice
