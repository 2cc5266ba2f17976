"""Runs a small model on each OpenVINO device, and compares the output with the CPU's in f32.

These functions run in a subprocess, because a driver may crash.
"""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import numpy as np
import openvino as ov
import openvino.opset13 as ops

from common.geometry import Canvas
from infer_node.memory import probe
from infer_node.models.preprocessing import accept_nv12

CANVAS = Canvas(256, 256)


def devices() -> dict[str, str]:
    core = ov.Core()
    return {name: core.get_property(name, "FULL_DEVICE_NAME").strip() for name in core.available_devices}


def relative_error(device: str) -> float:
    image = ops.parameter([1, 3, CANVAS.height, CANVAS.width], np.float32, name="image")
    image.set_layout(ov.Layout("NCHW"))
    kernel = np.random.default_rng(0).normal(0, 0.05, (8, 3, 3, 3)).astype(np.float32)
    features = ops.convolution(image, kernel, [2, 2], [0, 0], [0, 0], [1, 1])
    model = accept_nv12(ov.Model([ops.relu(features)], [image]), "BGR", None).build()
    frame = probe.known_pictures(CANVAS)[0].as_batch()
    core = ov.Core()
    expected = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(frame)[0]
    return float(np.abs(core.compile_model(model, device)(frame)[0] - expected).mean() / np.abs(expected).mean())
