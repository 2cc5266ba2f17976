"""Frames in host memory, for any OpenVINO device."""

import openvino as ov

from common.bus.layout import Layout
from common.bus.memfd import Mapping
from common.bus.protocol import MemoryKind
from common.errors import ProtocolError
from common.geometry import Canvas
from infer_node.memory import Buffer


class MemfdMemory:
    kind: MemoryKind = "memfd"
    tensor_memory_type: str | None = None

    def __init__(self, core: ov.Core, device: str, canvas: Canvas, render_node: str | None) -> None:
        self._core, self._device = core, device
        self.canvas, self.render_node = canvas, render_node
        self._layout = Layout.packed(canvas.width, canvas.height)
        # Rebinding, unlike recreating, keeps a request's place in a BATCH device's groups.
        blank = self._tensors(memoryview(bytearray(self._layout.size)))
        self.placeholder: Buffer | None = Buffer(blank, lambda: None)

    def compile(self, model: ov.Model, properties: dict[str, object]) -> ov.CompiledModel:
        return self._core.compile_model(model, self._device, properties)

    def attach(self, fd: int, layout: Layout) -> Buffer:
        if layout != self._layout:
            raise ProtocolError(f"a memfd slot must be {self._layout}, not {layout}")
        mapping = Mapping(fd, layout.size)
        return Buffer(self._tensors(mapping.memory), mapping.close)

    def _tensors(self, memory: memoryview) -> list[ov.Tensor]:
        return [ov.Tensor(plane, shared_memory=True) for plane in self._layout.planes(memory).as_batch()]
