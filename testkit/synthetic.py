"""The doctor's squares, with the further clips and models that tests and benchmarks need."""

from functools import partial
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

from framebus_tools.doctor import squares

HEIGHT, WIDTH, SIDE, POSITIONS = squares.HEIGHT, squares.WIDTH, squares.SIDE, squares.POSITIONS
BLUE, GREEN, RED = squares.BLUE, squares.GREEN, squares.RED
square_at, picture, read_back = squares.square_at, squares.picture, squares.read_back
write_clip, find_square = squares.write_clip, squares.find_square
CROSSING_SECONDS = 2.0


def camera_clip(folder: Path, channel: int) -> Path:
    """A clip that loops seamlessly and, like most cameras, has no B-frames."""
    pictures = (picture(channel, index) for index in range(4 * POSITIONS))
    return write_clip(folder / f"camera-{channel}.mp4", pictures, bf="0", sc_threshold="0")


def shuttle_clip(folder: Path) -> Path:
    """A square goes to and fro over the middle, once every `CROSSING_SECONDS`.

    Key frames come a little more often, so a reader may start at any point of its way.
    """
    there = round(25 * CROSSING_SECONDS)

    def at(index: int) -> NDArray[np.uint8]:
        pixels, x = np.full((HEIGHT, WIDTH, 3), 20, np.uint8), 40 + 4 * min(index % (2 * there), -index % (2 * there))
        pixels[100 : 100 + SIDE, x : x + SIDE] = 230, 20, 20
        return pixels

    pictures = map(at, range(24 * there))
    return write_clip(folder / "shuttle.mp4", pictures, g=str(there - 2), bf="0", sc_threshold="0")


def square_finder(width: int = 128, height: int = 96, ballast: int = 0) -> ov.Model:
    """`ballast` is a number of convolutions that only make the model slower."""
    return squares.square_finder(width, height, partial(dead_weight, layers=ballast) if ballast else None)


def dead_weight(image: ov.Node, layers: int) -> ov.Node:
    x, inputs = image, 3
    for _ in range(layers):
        kernel = np.full((128, inputs, 3, 3), 1 / (9 * inputs), np.float32)
        x, inputs = ops.relu(ops.convolution(x, kernel, [1, 1], [1, 1], [1, 1], [1, 1])), 128
    return ops.multiply(ops.reshape(ops.reduce_mean(x, [1, 2, 3]), [-1, 1], False), np.float32(1e-9))


def null_model(side: int = 64) -> ov.Model:
    """Reads one pixel, and finds nothing."""
    image = ops.parameter([1, 3, side, side], np.float32, name="image")
    pixel = ops.reshape(ops.slice(image, [0, 0, 0], [1, 1, 1], [1, 1, 1], [1, 2, 3]), [0, 1, 1], True)
    return ov.Model([ops.multiply(pixel, np.full((1, 1, 6), 1e-6, np.float32))], [image], "nothing")


def fixed_boxes(corners: NDArray[np.float64], side: int = 96) -> ov.Model:
    """Finds the same boxes, given as fractions, in any picture. They come out in this order."""
    image = ops.parameter([1, 3, side, side], np.float32, name="image")
    scores, classes = np.linspace(0.9, 0.6, len(corners)), np.zeros(len(corners))
    rows = np.column_stack([corners * side, scores, classes]).astype(np.float32)
    trace = ops.multiply(ops.reshape(ops.reduce_mean(image, [1, 2, 3]), [-1, 1, 1], False), np.float32(1e-6))
    model = ov.Model([ops.add(trace, rows[None])], [image], "boxes")
    for key, text in {"model_type": "YOLO", "resize_type": "standard"}.items():
        model.set_rt_info(text, ["model_info", key])
    return model
