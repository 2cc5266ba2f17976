"""What the YOLO families share: a prediction for each cell of a few grids."""

from functools import cache

import numpy as np

from infer_node.models.family import Array, Convention, Signature

ULTRALYTICS = Convention("RGB", scale=(255.0, 255.0, 255.0), fit="letterbox", padding=114)
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


def cell_counts(model: Signature) -> dict[int, tuple[int, ...]]:
    """Maps a total number of grid cells to the usual set of strides that gives it, at this model's input size."""
    return {sum(-(-model.height // s) * -(-model.width // s) for s in strides): strides for strides in _STRIDES}


@cache
def grid(width: int, height: int, strides: tuple[int, ...]) -> Array:
    """The (column, row, stride) of each cell."""
    cells = [(x, y, s) for s in strides for y in range(-(-height // s)) for x in range(-(-width // s))]
    return np.array(cells, np.float32)


def best_classes(table: Array, threshold: float) -> tuple[Array, Array, Array, Array]:
    """From rows of (box, objectness, class scores): the image, row, class and score of those that pass."""
    image, row = np.nonzero(table[:, :, 4] >= threshold)  # a score is never above its objectness
    found = table[image, row]
    scores = found[:, 5:].max(axis=1) * found[:, 4]
    keep = scores >= threshold
    return image[keep], row[keep], found[keep, 5:].argmax(axis=1), scores[keep]
