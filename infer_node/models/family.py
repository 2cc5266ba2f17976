"""The interface of a model family: the preprocessing that it needs, and how to decode its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = NDArray[np.float32]
"""One row for each object: image, class, score, x1, y1, x2, y2. Corners are fractions of the canvas."""
BoxUnit = Literal["pixels", "fractions", "cells"]
LARGEST_FRACTION = 4.0  # a box may overhang the canvas, but no object lies within this many pixels of its corner


class Convention(Struct, frozen=True, forbid_unknown_fields=True):
    """Preprocessing: the model takes (pixel - mean) / scale, for pixels of 0 to 255. The rest is as in `Canvas`."""

    colour: Literal["BGR", "RGB"]
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    scale: tuple[float, float, float] = (1.0, 1.0, 1.0)
    fit: Literal["stretch", "letterbox"] = "stretch"
    padding: int = 0
    anchor: Literal["centre", "top-left"] = "centre"


@dataclass(frozen=True)
class Signature:
    """What a family is recognised by: the model's input size, output shapes by name, and operation types.

    `model_type` is the type that its metadata states, in lower case, or empty. `classes` is the number of labels, or 0,
    and `all_named` says that they are the exporter's, so that none is left out. `box_unit` is None unless it is proven.
    `task` is Ultralytics' name for it, or empty. `keypoints` is a pose model's number of them, and of values for each.
    """

    width: int
    height: int
    outputs: Mapping[str, tuple[int, ...]]
    operations: frozenset[str] = field(default_factory=frozenset)
    model_type: str = ""
    classes: int = 0
    all_named: bool = False
    box_unit: BoxUnit | None = None
    task: str = ""
    keypoints: tuple[int, int] | None = None

    @property
    def only_output(self) -> tuple[int, ...]:
        """The output's shape without the batch axis, if the model has one output, of three axes. Otherwise (0, 0)."""
        first, *others = self.outputs.values()
        return first[1:] if len(first) == 3 and not others else (0, 0)


class Family(Protocol):
    """docs/models.md has this contract for users' own families. With `nms_iou` None, the model needs no NMS."""

    name: str
    convention: Convention
    nms_iou: float | None

    def recognises(self, model: Signature) -> bool: ...

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        """The objects of a whole batch that score at least `threshold`, in any order."""


def rows_from_corners(image: Array, class_id: Array, score: Array, corners: Array) -> Rows:
    rows = np.empty((len(image), 7), np.float32)
    rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:] = image, class_id, score, corners
    return rows


def rows_from_centres(image: Array, class_id: Array, score: Array, boxes: Array) -> Rows:
    """`boxes` are (centre x, centre y, width, height)."""
    return rows_from_corners(image, class_id, score, boxes @ _TO_CORNERS)


def as_fractions(boxes: Array, model: Signature) -> Array:
    """A model with NMS inside may show no box before the first real frame. Then the boxes themselves tell the unit."""
    if model.box_unit == "fractions" or (model.box_unit is None and not (boxes > LARGEST_FRACTION).any()):
        return boxes
    return boxes / np.array((model.width, model.height) * (boxes.shape[-1] // 2), np.float32)


_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]], np.float32)
