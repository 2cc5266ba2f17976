"""A model together with what its family knows: the input that it wants and the meaning of its outputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal, Protocol

import numpy as np
import openvino as ov
from numpy.typing import NDArray

from common.geometry import Canvas

Outputs = list[NDArray[Any]]
Rows = NDArray[np.float32]
"""One row an object: image, class, score, x1, y1, x2, y2. Corners are fractions of the model's input."""


@dataclass(frozen=True)
class Convention:
    """The model wants (pixel - mean) / scale, where a pixel runs from 0 to 255."""

    colour: Literal["BGR", "RGB"]
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)


class Family(Protocol):
    name: str
    convention: Convention

    def recognises(self, model: ov.Model) -> bool: ...

    def decode(self, outputs: Outputs, threshold: float) -> Rows:
        """The objects of a whole batch that score at least `threshold`, in any order."""


@dataclass(frozen=True)
class Detector:
    name: str
    model: ov.Model
    family: Family
    canvas: Canvas
    labels: Mapping[int, str]

    def detect(self, outputs: Outputs, count: int, threshold: float) -> list[list[list[float]]]:
        """For each of the first `count` images, its (class, score, x1, y1, x2, y2), best first."""
        found: list[list[list[float]]] = [[] for _ in range(count)]
        for image, *row in sorted(self.family.decode(outputs, threshold).tolist(), key=itemgetter(2), reverse=True):
            if 0 <= image < count and math.isfinite(sum(row)):  # higher images are padding
                found[int(image)].append(row)
        return found

    def label(self, class_id: int) -> str:
        return self.labels.get(class_id) or str(class_id)
