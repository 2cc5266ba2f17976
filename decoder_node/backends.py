"""Picks what decodes a source, and owns the GPU that it may need."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import chain
from typing import TYPE_CHECKING, Self

from common.errors import FramebusError, UsageError
from common.protocol import Welcome
from common.render_nodes import intel_render_node
from decoder_node import software
from decoder_node.buffers import MemfdBuffer, Writable
from decoder_node.picture import Picture
from decoder_node.pool import Pool
from decoder_node.source import SourceError
from decoder_node.video import Video

if TYPE_CHECKING:
    from common.va import Display

log = logging.getLogger(__name__)


class Backends:
    """The bindings are imported only where there is a GPU: every channel would pay for them in memory."""

    def __init__(self, choice: str, welcome: Welcome) -> None:
        self._choice, self._welcome = choice, welcome
        self._stack = ExitStack()
        self._display: Display | None = None
        self._said = ""

    def allocate(self, width: int, height: int) -> Writable:
        if self._welcome.memory == "memfd":
            return MemfdBuffer(width, height)
        return self._open_display().create_surface(width, height)

    def pictures(self, video: Video, pool: Pool) -> Generator[Picture, None, None]:
        why_not = ""
        if self._choice != "software":
            with closing(self._vpl(video, pool)) as hardware:
                try:
                    first = next(hardware)
                except SourceError:
                    raise
                except FramebusError as error:
                    if self._choice == "vpl":
                        raise UsageError(f"{video.source.name}: --decoder vpl cannot be had: {error}") from None
                    why_not = f" (not vpl: {error})"
                else:
                    self._say("decoder: vpl")
                    video.commit()
                    yield from chain([first], hardware)
                    return
        self._say(f"decoder: software{why_not}")
        yield from software.pictures(video, pool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _vpl(self, video: Video, pool: Pool) -> Generator[Picture, None, None]:
        display = self._open_display()
        from decoder_node.vpl import backend

        yield from backend.pictures(video, pool, display)

    def _open_display(self) -> "Display":
        if self._display is None:
            render_node = self._welcome.render_node or intel_render_node()
            from common.va import Display

            self._display = self._stack.enter_context(Display(render_node))
        return self._display

    def _say(self, choice: str) -> None:
        if choice != self._said:
            log.info("%s", choice)
        self._said = choice
