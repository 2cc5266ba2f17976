"""Clips that encode their channel and frame in a square's position, and a small real detector that finds it."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import av
import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

WIDTH, HEIGHT, SIDE = 320, 240, 40
POSITIONS = 25
BLUE, GREEN, RED = range(3)  # the model's classes


def square_at(channel: int, index: int) -> tuple[int, int, int, int]:
    x, y = 10 + 10 * (index % POSITIONS), 10 + 20 * (channel % 9)
    return x, y, x + SIDE, y + SIDE


def picture(channel: int, index: int, rgb: tuple[int, int, int] = (230, 20, 20)) -> NDArray[np.uint8]:
    pixels = np.full((HEIGHT, WIDTH, 3), 20, np.uint8)
    x1, y1, x2, y2 = square_at(channel, index)
    pixels[y1:y2, x1:x2] = rgb
    return pixels


def read_back(result: Mapping[str, Any]) -> tuple[int, int] | None:
    """The (channel, index modulo POSITIONS) that a `det/` message's best box encodes, at any frame size."""
    if not result["objects"]:
        return None
    x1, y1, x2, y2 = result["objects"][0]["box"]
    x, y = (x1 + x2) / 2 * WIDTH / result["width"], (y1 + y2) / 2 * HEIGHT / result["height"]
    return round((y - SIDE / 2 - 10) / 20), round((x - SIDE / 2 - 10) / 10)


def write_clip(path: Path, pictures: Iterable[NDArray[np.uint8]], rate: int = 25, **options: str) -> Path:
    """H.264, with a key frame every second."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "16", "g": str(rate), **options})
        for index, pixels in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


def find_square(image: ov.Node) -> tuple[ov.Node, ov.Node]:
    """For NCHW pixels of 0 to 255: the corners of whatever is bright, as fractions, and its mean colour over 255."""
    height, width = list(image.shape)[2:]
    mask = ops.convert(ops.greater(ops.reduce_max(image, [1], True), np.float32(120)), np.float32)
    colour = ops.divide(
        ops.reduce_mean(ops.multiply(image, mask), [2, 3]),
        ops.add(ops.multiply(ops.reduce_mean(mask, [2, 3]), np.float32(255)), np.float32(1e-6)),
    )

    def edge(axis: int, size: int, backwards: bool) -> ov.Node:
        steps = np.arange(1, size + 1, dtype=np.float32)[:: -1 if backwards else 1] / size
        farthest = ops.reduce_max(ops.multiply(ops.reduce_max(mask, [axis]), steps), [2])
        return ops.subtract(np.float32(1), farthest) if backwards else farthest

    sides = [edge(2, width, True), edge(3, height, True), edge(2, width, False), edge(3, height, False)]
    return ops.concat(sides, 1), colour


def square_finder(width: int = 128, height: int = 96, bias: Callable[[ov.Node], ov.Node] | None = None) -> ov.Model:
    """A model that finds the bright area. Its three class scores are that area's mean blue, green or red, over 255.

    `bias` makes, from the image, something to add to them.
    """
    image = ops.parameter([1, 3, height, width], np.float32, name="image")
    corners, colour = find_square(image)
    if bias:
        colour = ops.add(colour, bias(image))
    offsets = ops.subtract(corners, np.array([0, 0, 1, 1], np.float32))  # from the one prior, the whole picture
    attributes = {
        "background_label_id": -1,
        "keep_top_k": [3],
        "nms_threshold": 0.5,
        "confidence_threshold": 0.01,
        "normalized": True,
        "variance_encoded_in_target": True,
        "code_type": "caffe.PriorBoxParameter.CORNER",
    }
    output = ops.detection_output(offsets, colour, ops.constant(np.array([[[0, 0, 1, 1]]], np.float32)), attributes)
    return ov.Model([output], [image], "squares")
