"""Checks on this machine that pixels survive export, import and a GPU model, before `auto` relies on it."""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

from common.bus.layout import Planes
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import TOLERANCE
from infer_node.memory.interface import Buffer, Importer
from infer_node.models.preprocessing import accept_nv12

TIMEOUT_SECONDS = 60.0
_PATCH = 4
_YUV_TO_BGR = np.array([[1.164, 1.164, 1.164], [2.018, -0.391, 0], [0, -0.813, 1.596]])


def known_pictures(canvas: Canvas) -> list[Planes]:
    """Two, so that their order in a batch shows. Small random patches reveal any wrong pitch, tiling or plane."""
    random = np.random.default_rng(0)

    def patches(rows: int, columns: int, samples: int, side: int, low: int, high: int) -> NDArray[np.uint8]:
        cells = random.integers(low, high, (rows // side + 1, columns // side + 1, samples), np.uint8)
        return cells.repeat(side, 0).repeat(side, 1)[:rows, :columns].reshape(rows, -1)

    height, width = canvas.height, canvas.width
    return [
        Planes(patches(height, width, 1, _PATCH, 60, 190), patches(height // 2, width // 2, 2, _PATCH, 98, 158))
        for _ in range(2)
    ]


def verify(importer: Importer, buffers: Sequence[Buffer]) -> None:
    """Raise unless a model that is given these buffers, as one batch, sees the known pictures."""
    memory, canvas = importer.memory, importer.canvas
    image = ops.parameter([len(buffers), canvas.height, canvas.width, 3], np.float32, name="image")
    image.set_layout(ov.Layout("NHWC"))
    model = accept_nv12(ov.Model([ops.relu(image)], [image]), "BGR", memory.tensor_memory_type).build()
    request = memory.compile(model, {"PERFORMANCE_HINT": "LATENCY"}).create_infer_request()
    for plane in (0, 1):
        request.set_input_tensors(plane, [buffer.tensors[plane] for buffer in buffers])
    request.start_async()
    request.wait()
    seen = request.get_output_tensor().data
    error = max(
        np.abs(pixels - _bgr(picture)).mean() for pixels, picture in zip(seen, known_pictures(canvas), strict=True)
    )
    if not error <= TOLERANCE / 2:
        raise FramebusError(f"the pixels came back wrong, by {error:.0f} levels on average")


def probe_dmabuf(render_node: str, canvas: Canvas) -> None:
    """Run this in a subprocess, because a driver may crash. The two displays stand for a decoder and the node."""
    from common.gpu.va import Display
    from infer_node.memory.dmabuf import DmabufMemory

    with Display(render_node) as exporter, Display(render_node) as display, ExitStack() as stack:
        importer, buffers = DmabufMemory(ov.Core(), display).importer(canvas), []
        for picture in known_pictures(canvas):
            surface = stack.enter_context(exporter.create_surface(canvas.width, canvas.height))
            surface.write(picture)
            with surface.exported() as (fd, layout):
                buffers.append(importer.attach(fd, layout))
        verify(importer, buffers)


def _bgr(picture: Planes) -> NDArray[np.float64]:
    uv = picture.uv.reshape(len(picture.uv), -1, 2).repeat(2, 0).repeat(2, 1)
    return np.asarray(np.clip((np.dstack([picture.y, uv]) - np.array([16, 128, 128])) @ _YUV_TO_BGR, 0, 255))
