"""What the YOLO families share: a prediction for each cell of a few grids."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from infer_node.models.families.verification import (
    Misfit,
    are_corners,
    are_fractions,
    are_integers,
    are_many,
    check_centres,
    check_classes,
    check_in_frame,
    check_scores,
    unit_of,
    without_padding,
)
from infer_node.models.family import Array, BoxUnit, Convention, Signature

ULTRALYTICS = Convention("RGB", scale=(255.0, 255.0, 255.0), fit="letterbox", padding=114)
COCO_CLASSES = 80
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))


def cell_counts(model: Signature) -> dict[int, tuple[int, ...]]:
    """Maps a total number of grid cells to the usual set of strides that gives it, at this model's input size."""
    return _cell_counts(model.width, model.height)


@cache
def _cell_counts(width: int, height: int) -> dict[int, tuple[int, ...]]:
    return {sum(-(-height // s) * -(-width // s) for s in strides): strides for strides in _STRIDES}


def columns_by_cell(model: Signature) -> int:
    """How many values each cell has, if either axis of the only output counts cells. Otherwise 0."""
    first, last = model.only_output
    cells = next((count for count in cell_counts(model) if count in (first, last)), 0)  # the commonest strides first
    return first + last - cells if cells else 0


def by_cell(outputs: Mapping[str, Array], model: Signature) -> Array:
    """The only output as [image, cell, value], whichever way it was exported."""
    (table,) = outputs.values()
    _, first, last = table.shape
    columns = columns_by_cell(model) if first / 3 not in cell_counts(model) else last
    return table.swapaxes(1, 2) if first == (columns or min(first, last)) else table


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


def objectness_is_one(rows: Array) -> bool:
    return bool(np.allclose(rows[:, 4], 1, atol=0.005))


def is_list(rows: Array, model: Signature) -> bool:
    """Whether these are final objects. At some input sizes, there are as many of those as there are cells."""
    if rows.shape[1] != 6 or not are_integers(rows[:, 5]):
        return False
    selects = bool({"TopK", "NonMaxSuppression"} & model.operations)
    return selects or (len(rows) in range(100, 1001, 100) and are_corners(rows[:, :4]))


def check_columns(rows: Array, model: Signature, objectness: bool) -> str:
    """Checks that all that follows the box is scores. Returns any doubt."""
    check_scores(rows[:, 4:])
    classes = rows.shape[1] - 4 - objectness
    doubt = check_classes(classes, model)
    if objectness and model.classes == classes + 1:
        return f"there are {model.classes} labels for {classes} classes (labels count from 0, and have no background)"
    return "it looks like a list of final objects" if is_list(rows, model) else doubt


def check_boxes(boxes: Array, model: Signature) -> BoxUnit | None:
    """Checks that each cell's box is a centre and a size on the canvas. Returns their unit, if it shows."""
    unit, boxes = unit_of(boxes), without_padding(boxes)
    if not len(boxes):
        return None
    centres = boxes[:, :2] / (model.width, model.height) if unit == "pixels" else boxes[:, :2]
    if unit == "pixels":
        on_canvas = not are_many(boxes[boxes[:, 2] >= 1]) or centres.max() > 0.5
    else:  # the first cells are at the top
        on_canvas = are_fractions(boxes) and (not are_many(boxes) or centres[: len(boxes) // 100 + 1, 1].mean() < 0.3)
    if not on_canvas:
        raise Misfit("its boxes are neither pixels nor fractions of the picture")
    check_centres(boxes)
    check_in_frame(centres)
    return unit
