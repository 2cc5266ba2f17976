"""What a family of detectors knows: the input that it wants, and the meaning of its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[Any]
Rows = NDArray[np.float32]
"""One row an object: image, class, score, x1, y1, x2, y2. Corners are fractions of the model's input."""


class Convention(Struct, frozen=True, forbid_unknown_fields=True):
    """The model wants (pixel - mean) / scale, where a pixel runs from 0 to 255. The rest is as in `Canvas`."""

    colour: Literal["BGR", "RGB"]
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    scale: tuple[float, float, float] = (1.0, 1.0, 1.0)
    fit: Literal["stretch", "letterbox"] = "stretch"
    padding: int = 0
    anchor: Literal["centre", "top-left"] = "centre"


@dataclass(frozen=True)
class Signature:
    """What a model shows of itself: its input's size, its outputs' shapes by name, and its kinds of operation.

    `model_type` is what its metadata calls it, in lower case, if anything.
    """

    width: int
    height: int
    outputs: Mapping[str, tuple[int, ...]]
    operations: frozenset[str] = field(default_factory=frozenset)
    model_type: str = ""

    @property
    def only_output(self) -> tuple[int, ...]:
        """The shape for one image, if there is just one output, and it is a table for each image."""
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
    return boxes / np.array((model.width, model.height) * 2, np.float32)


_TO_CORNERS = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]], np.float32)
