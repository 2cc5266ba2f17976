"""Checks on this machine that pixels survive export, import and a trivial model."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

from common.bus.layout import Planes
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import TOLERANCE
from infer_node.memory.interface import Buffer, Importer
from infer_node.models.graph.edits import cacheable_model
from infer_node.models.preprocessing import accept_nv12
from infer_node.openvino_errors import summarise

TIMEOUT_SECONDS = 60.0
_PATCH, _MAX_BATCH = 4, 16
_ROW_STEP = 6  # comparing every row would take long
_YUV_TO_BGR = np.array([[1.164, 1.164, 1.164], [2.018, -0.391, 0], [0, -0.813, 1.596]])


def known_pictures(canvas: Canvas, count: int = 2) -> list[Planes]:
    """Pictures that all differ, so that a wrong order shows. Small random patches reveal a wrong pitch or tiling."""
    random = np.random.default_rng(0)

    def patches(rows: int, columns: int, samples: int, side: int, low: int, high: int) -> NDArray[np.uint8]:
        cells = random.integers(low, high, (rows // side + 1, columns // side + 1, samples), np.uint8)
        return cells.repeat(side, 0).repeat(side, 1)[:rows, :columns].reshape(rows, -1)

    height, width = canvas.height, canvas.width
    return [
        Planes(patches(height, width, 1, _PATCH, 60, 190), patches(height // 2, width // 2, 2, _PATCH, 98, 158))
        for _ in range(count)
    ]


def verify(importer: Importer, batch_size: int = 2) -> None:
    """Raise unless a trivial model that is given the known pictures, as one batch, sees them."""
    pictures = known_pictures(importer.canvas, min(max(2, batch_size), _MAX_BATCH))
    with importer.imported(pictures) as buffers:
        try:
            seen = _as_a_model_sees(importer, buffers)
        except RuntimeError as error:
            seen, failure = None, summarise(error)  # so that no traceback keeps a tensor alive
    if seen is None:
        raise FramebusError(f"a trivial model does not run: {failure}")
    levels = max(
        np.abs(pixels[::_ROW_STEP] - _bgr(picture)).mean() for pixels, picture in zip(seen, pictures, strict=True)
    )
    if not levels <= TOLERANCE / 2:
        raise FramebusError(f"the pixels came back wrong, by {levels:.0f} levels on average")


def probe_dmabuf(render_node: str, canvas: Canvas) -> None:
    """Run this in a subprocess, because a driver may crash."""
    from common.gpu.va import Display
    from infer_node.memory.dmabuf import DmabufMemory

    with Display(render_node) as display:
        verify(DmabufMemory(ov.Core(), display).importer(canvas))


def _as_a_model_sees(importer: Importer, buffers: list[Buffer]) -> NDArray[np.float32]:
    memory, canvas = importer.memory, importer.canvas
    image = ops.parameter([len(buffers), canvas.height, canvas.width, 3], np.float32, name="image")
    image.set_layout(ov.Layout("NHWC"))
    model = accept_nv12(cacheable_model(ops.relu(image).outputs(), [image]), "BGR", memory.tensor_memory_type).build()
    compiled = memory.compile(model, {"PERFORMANCE_HINT": "LATENCY"})
    request = compiled.create_infer_request()
    for plane, port in enumerate(compiled.inputs):
        port.get_node().set_layout(ov.Layout("NHWC"))  # a model from the cache has lost it
        tensors = [buffer.tensors[plane] for buffer in buffers]
        if memory.tensor_memory_type:
            request.set_input_tensors(plane, tensors)
        else:  # as in the engine, only surfaces go in a list
            request.set_input_tensor(plane, ov.Tensor(np.concatenate([tensor.data for tensor in tensors])))
    request.start_async()
    request.wait()
    return np.array(request.get_output_tensor().data)


def _bgr(picture: Planes) -> NDArray[np.float64]:
    y, uv = picture.y[::_ROW_STEP], picture.uv[:: _ROW_STEP // 2]
    uv = uv.reshape(len(uv), -1, 2).repeat(2, 1)
    return np.asarray(np.clip((np.dstack([y, uv]) - np.array([16, 128, 128])) @ _YUV_TO_BGR, 0, 255))
