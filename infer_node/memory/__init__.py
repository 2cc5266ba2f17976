"""The kinds of memory that frames arrive in. Above this interface the node has one code path for all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import openvino as ov

from common.bus.layout import Layout
from common.bus.protocol import MemoryKind
from common.geometry import Canvas


@dataclass(eq=False)
class Buffer:
    """A decoder's buffer, as its Y and UV tensors."""

    tensors: list[ov.Tensor]
    free: Callable[[], None]

    def close(self) -> None:
        self.tensors.clear()  # first: they must not outlive their memory
        self.free()


class Memory(Protocol):
    kind: MemoryKind
    canvas: Canvas
    render_node: str | None
    tensor_memory_type: str | None
    placeholder: Buffer | None
    """What an idle request may be bound to, to let go of its buffers. With None it must be recreated."""

    def compile(self, model: ov.Model, properties: dict[str, object]) -> ov.CompiledModel: ...

    def attach(self, fd: int, layout: Layout) -> Buffer:
        """Check a decoder's buffer and take it in, or raise a `FramebusError`. The caller closes the fd."""
