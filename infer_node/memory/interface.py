"""A node has one `Memory`. Each of its stages gets an `Importer` from it, for that stage's canvas."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

import openvino as ov

from common.bus.layout import Layout, Planes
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


@dataclass(eq=False)
class Pool:
    """One generation of a decoder's buffers, by slot. `held` are the slots that the node has borrowed."""

    generation: int
    buffers: dict[int, Buffer] = field(default_factory=dict)
    held: set[int] = field(default_factory=set)

    def close(self) -> None:
        while self.buffers:
            self.buffers.popitem()[1].close()


class Memory(Protocol):
    kind: MemoryKind
    render_node: str | None
    tensor_memory_type: str | None

    def compile(self, model: ov.Model, properties: dict[str, object]) -> ov.CompiledModel: ...

    def importer(self, canvas: Canvas) -> "Importer": ...


class Importer(Protocol):
    memory: Memory
    canvas: Canvas
    placeholder: Buffer | None
    """An idle request is bound to this, to let go of its buffers. With None, the request must be recreated."""

    def attach(self, fd: int, layout: Layout) -> Buffer:
        """Check a decoder's buffer and import it, or raise a `FramebusError`. The caller closes the fd."""

    def imported(self, pictures: Sequence[Planes]) -> AbstractContextManager[list[Buffer]]:
        """Export the pictures as a decoder would, and attach them."""
