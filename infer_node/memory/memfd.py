"""Frames in host memory, for any OpenVINO device."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import openvino as ov

from common.bus.layout import Layout, Planes
from common.bus.memfd import Mapping, create
from common.bus.protocol import MemoryKind
from common.errors import ProtocolError
from common.geometry import Canvas
from infer_node.memory.interface import Buffer, Memory


class MemfdMemory:
    kind: MemoryKind = "memfd"
    tensor_memory_type: str | None = None

    def __init__(self, core: ov.Core, device: str, render_node: str | None = None) -> None:
        self._core, self._device, self.render_node = core, device, render_node

    def compile(self, model: ov.Model, properties: dict[str, object]) -> ov.CompiledModel:
        return self._core.compile_model(model, self._device, properties)

    def importer(self, canvas: Canvas) -> "MemfdImporter":
        return MemfdImporter(self, canvas)


class MemfdImporter:
    def __init__(self, memory: Memory, canvas: Canvas) -> None:
        self.memory, self.canvas = memory, canvas
        self._layout = Layout.packed(canvas.width, canvas.height)
        # Rebinding, unlike recreating, keeps a request's place in a BATCH device's groups.
        self.placeholder: Buffer | None = Buffer(self._tensors(memoryview(bytearray(self._layout.size))), lambda: None)

    def attach(self, fd: int, layout: Layout) -> Buffer:
        if layout != self._layout:
            raise ProtocolError(f"a memfd slot must be {self._layout}, not {layout}")
        mapping = Mapping(fd, layout.size)
        return Buffer(self._tensors(mapping.memory), mapping.close)

    @contextmanager
    def imported(self, pictures: Sequence[Planes]) -> Iterator[list[Buffer]]:
        with ExitStack() as stack:
            buffers = []
            for picture in pictures:
                with open(create(self._layout.size), "wb") as file:
                    file.write(picture.y.tobytes() + picture.uv.tobytes())
                    buffers.append(stack.enter_context(closing(self.attach(file.fileno(), self._layout))))
            yield buffers

    def _tensors(self, memory: memoryview) -> list[ov.Tensor]:
        return [ov.Tensor(plane, shared_memory=True) for plane in self._layout.planes(memory).as_batch()]
