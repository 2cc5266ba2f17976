"""Squares whose pixels spell their channel, frame and row, with a model that finds them and one that reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray

from testkit import synthetic

WIDTH, HEIGHT, SIDE, ROWS, FRAMES = 640, 480, 96, 3, 64
BITS = [f"bit{place}" for place in range(16)]
_CELL = SIDE // 4


def badge_at(row: int, index: int) -> tuple[int, int, int, int]:
    """It moves too far from frame to frame to keep an answer."""
    x, y = 16 + 32 * ((index + 5 * row) % 16), 32 + row * HEIGHT // ROWS
    return x, y, x + SIDE, y + SIDE


def picture(channel: int, index: int, still: bool = False) -> NDArray[np.uint8]:
    pixels = np.full((HEIGHT, WIDTH, 3), 20, np.uint8)
    for row in range(ROWS):
        x1, y1, x2, y2 = badge_at(row, 0 if still else index)
        bits = (channel << 10 | row << 8 | index % FRAMES) >> np.arange(16) & 1
        pixels[y1:y2, x1:x2] = np.kron(170 + 70 * bits.reshape(4, 4), np.ones((_CELL, _CELL)))[..., None]
    return pixels


def write_clip(path: Path, channel: int, still: bool = False) -> Path:
    return synthetic.write_clip(path, (picture(channel, index, still) for index in range(FRAMES)), bf="0")


def read_back(item: Mapping[str, Any]) -> tuple[int, int, int]:
    """The (channel, row, index) that an object's attributes spell."""
    number = sum((item["attributes"][name]["label"] == "yes") << place for place, name in enumerate(BITS))
    return number >> 10, number >> 8 & 3, number & 255


def finder() -> ov.Model:
    """Finds the bright area in each row. Its class is the row."""
    width, height = WIDTH // 4, HEIGHT // 4
    image, rows, band = ops.parameter([1, 3, height, width], np.float32, name="image"), [], height // ROWS
    for row in range(ROWS):
        corners, colour = synthetic.find_square(ops.slice(image, [row * band], [(row + 1) * band], [1], [2]))
        scale, offset = np.array([[width, band] * 2, [0, row * band] * 2], np.float32)
        score = ops.reduce_max(colour, [1], True)
        class_id = ops.add(ops.multiply(score, np.float32(0)), np.float32(row))
        rows.append(ops.unsqueeze(ops.concat([ops.add(ops.multiply(corners, scale), offset), score, class_id], 1), 1))
    model = ov.Model([ops.concat(rows, 1)], [image])
    model.set_rt_info("YOLO", ["model_info", "model_type"])
    return model


def reader(ballast: int = 0) -> ov.Model:
    """An attribute for each cell, by the brightness of its middle."""
    image = ops.parameter([1, 3, 64, 64], np.float32, name="image")
    middles = ops.reshape(ops.slice(image, [0, 8, 8], [1, 64, 64], [1, 16, 16], [1, 2, 3]), [0, 16], True)
    levels = ops.add(middles, synthetic.dead_weight(image, ballast)) if ballast else middles
    return ov.Model([ops.sigmoid(ops.multiply(ops.subtract(levels, np.float32(205)), np.float32(0.2)))], [image])


def save(model: ov.Model, path: Path, labels: list[str]) -> Path:
    for key, text in {"mean_values": "0", "scale_values": "1", "resize_type": "standard"}.items():
        model.set_rt_info(text, ["model_info", key])
    ov.save_model(model, path, compress_to_fp16=False)
    path.with_suffix(".txt").write_text("\n".join(labels))
    return path
