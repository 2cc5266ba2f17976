"""Arithmetic on arrays of boxes, whose last axis is (x1, y1, x2, y2). The other axes broadcast."""

import numpy as np

from infer_node.models.family import Array

OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])  # times a box, a larger value is further out on every side


def area(boxes: Array) -> Array:
    return np.asarray(np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0))


def clip(boxes: Array, to: Array) -> Array:
    return np.asarray(np.minimum(boxes * OUTWARDS, to * OUTWARDS) * OUTWARDS)


def iou(one: Array, other: Array) -> Array:
    shared = area(clip(one, other))
    return np.asarray(shared / (area(one) + area(other) - shared))
