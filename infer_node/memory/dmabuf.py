"""Frames that stay on an Intel GPU: each DMA-BUF is imported once into the node's one VA display."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from common.bus.layout import Layout, Planes
from common.bus.protocol import MemoryKind
from common.errors import ProtocolError, UsageError
from common.geometry import Canvas
from common.gpu.va import Display, Surface
from infer_node.memory.interface import Buffer, Memory
from infer_node.models.graph.edits import cacheable_model
from infer_node.models.preprocessing import accept_nv12
from infer_node.openvino_errors import summarise

_MAX_ALIGNMENT = 64  # oneVPL rounds a surface's sides up to 16 or 32

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class DmabufMemory:
    """`probe` raises unless pictures of that canvas's size come through unchanged."""

    kind: MemoryKind = "dmabuf"
    tensor_memory_type: str | None = "GPU_SURFACE"

    def __init__(self, core: ov.Core, display: Display, probe: Callable[[Canvas], None] = lambda _: None) -> None:
        self._core, self.display, self._probe = core, display, probe
        self.render_node: str | None = display.render_node
        self.context = ov.VAContext(core, _new_capsule(display.address, None, None))

    def compile(self, model: ov.Model, properties: dict[str, object]) -> ov.CompiledModel:
        return self._core.compile_model(model, self.context, properties)

    def importer(self, canvas: Canvas) -> "DmabufImporter":
        self._probe(canvas)
        try:
            return DmabufImporter(self, canvas)
        except RuntimeError as error:
            raise UsageError(
                f"OpenVINO takes no surface of {canvas.width}×{canvas.height}: {summarise(error)}"
            ) from None


class DmabufImporter:
    placeholder: Buffer | None = None

    def __init__(self, memory: DmabufMemory, canvas: Canvas) -> None:
        self.memory: Memory = memory
        self._display, self._context, self.canvas = memory.display, memory.context, canvas
        with self._display.create_surface(canvas.width, canvas.height) as surface, surface.exported() as (_, layout):
            layout.check()
            self._modifier = layout.modifier
        self._converter = memory.compile(self._trivial_model(), {"PERFORMANCE_HINT": "LATENCY"})

    @contextmanager
    def imported(self, pictures: Sequence[Planes]) -> Iterator[list[Buffer]]:
        with Display(self._display.render_node) as exporter, ExitStack() as stack:  # a decoder has its own display
            buffers = []
            for picture in pictures:
                surface = stack.enter_context(exporter.create_surface(self.canvas.width, self.canvas.height))
                surface.write(picture)
                with surface.exported() as (fd, layout):
                    buffers.append(stack.enter_context(closing(self.attach(fd, layout))))
            yield buffers

    def attach(self, fd: int, layout: Layout) -> Buffer:
        self._check(fd, layout)
        surface = self._display.import_surface(fd, layout)
        try:
            return Buffer(self._tensors(surface), surface.close)
        except RuntimeError as error:
            reason = summarise(error)
        surface.close()  # out here the exception is gone, and with it any tensor that it kept alive
        raise ProtocolError(f"OpenVINO refused the surface: {reason}")

    def _check(self, fd: int, layout: Layout) -> None:
        layout.check()
        canvas = self.canvas
        if not all(
            0 <= spare < _MAX_ALIGNMENT for spare in (layout.width - canvas.width, layout.height - canvas.height)
        ):
            raise ProtocolError(f"a surface is {layout.width}×{layout.height}, not {canvas.width}×{canvas.height}")
        if layout.modifier != self._modifier:
            raise ProtocolError(f"a surface has modifier {layout.modifier:#x}; this GPU's is {self._modifier:#x}")
        try:
            size = os.lseek(fd, 0, os.SEEK_END)
        except OSError:
            raise ProtocolError("the fd is not a DMA-BUF") from None
        if size < layout.size:
            raise ProtocolError(f"the DMA-BUF holds {size} bytes, not {layout.size}")

    def _tensors(self, surface: Surface) -> list[ov.Tensor]:
        """In Python a VASurfaceTensor is no ov.Tensor, so it cannot go into a batch.

        `set_tensor` takes one by name, though, and `get_tensor` gives the same object back as an ov.Tensor.
        The request is never run, and is dropped so that it keeps no tensor alive.
        """
        request = self._converter.create_infer_request()
        names = [port.any_name for port in self._converter.inputs]
        planes = self._context.create_tensor_nv12(self.canvas.height, self.canvas.width, surface.id)
        for name, plane in zip(names, planes, strict=True):
            request.set_tensor(name, plane)
        return [request.get_tensor(name) for name in names]

    def _trivial_model(self) -> ov.Model:
        image = ops.parameter([1, 3, self.canvas.height, self.canvas.width], np.float32, name="image")
        image.set_layout(ov.Layout("NCHW"))
        model = cacheable_model(ops.relu(image).outputs(), [image])
        return accept_nv12(model, "BGR", self.memory.tensor_memory_type).build()
