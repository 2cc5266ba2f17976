"""What the self-check compares: a detector's boxes, or a secondary model's raw outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from infer_node.models.detections import Detections
from infer_node.models.detector import Detector
from infer_node.models.family import Array
from infer_node.models.filter import Filter
from infer_node.models.network import Outputs
from infer_node.stage import disagreement

_CANDIDATES = Filter(threshold=0.001, max_objects=100)  # the pictures show no object, so the scores are low
_ROUNDING = 0.05  # of an output's length
_MAX_ERROR = 0.5  # of the distance between two pictures' outputs


@dataclass(frozen=True)
class Reference:
    """The right result for each picture, and for the first few with U and V swapped. None is NaN."""

    places: Sequence[Array | None]
    swapped: Sequence[Array | None]


class Comparison(Protocol):
    fewest_pictures: int

    def read(self, outputs: Outputs, count: int) -> list[Array | None]: ...

    def is_blind(self, reference: Reference) -> bool:
        """Whether the model makes too little of the pictures to tell them apart."""

    def mismatch(self, batch: Sequence[Array | None], reference: Reference) -> str | None: ...


class Boxes:
    fewest_pictures = 1

    def __init__(self, detector: Detector) -> None:
        self._detector = replace(detector, nms_iou=None)

    def read(self, outputs: Outputs, count: int) -> list[Array | None]:
        found = self._detector.detect(outputs, [_CANDIDATES] * count)
        return [None if each is None else each.to_rows() for each in found]

    def is_blind(self, reference: Reference) -> bool:
        return not any(_detections(reference.places))

    def mismatch(self, batch: Sequence[Array | None], reference: Reference) -> str | None:
        expected = disagreement.Reference(_detections(reference.places), _detections(reference.swapped))
        return disagreement.find_mismatch(_detections(batch), expected)


class RawOutputs:
    """An error is measured against how much the outputs differ between pictures, so it takes a few of those."""

    fewest_pictures = 4

    def read(self, outputs: Outputs, count: int) -> list[Array | None]:
        rows = np.hstack([output[:count].reshape(count, -1) for output in outputs])
        return [row if np.isfinite(row).all() else None for row in rows]

    def is_blind(self, reference: Reference) -> bool:
        return all(row is None or _contrast(row, reference) <= _ROUNDING * _length(row) for row in reference.places)

    def mismatch(self, batch: Sequence[Array | None], reference: Reference) -> str | None:
        for place, (got, expected) in enumerate(zip(batch, reference.places, strict=False)):
            if got is None or expected is None or (error := _length(got - expected)) <= _ROUNDING * _length(expected):
                continue
            others = {f"gets the answer for picture {other + 1}": row for other, row in enumerate(reference.places)}
            if place < len(reference.swapped):
                others["gets the answer that it has with U and V swapped"] = reference.swapped[place]
            found = [what for what, row in others.items() if row is not None and _length(got - row) < error / 2]
            if found or error > _MAX_ERROR * _contrast(expected, reference):
                what = found[0] if found else "gets outputs that differ by more than rounding explains"
                return f"picture {place + 1} of a batch of {len(batch)} {what}"
        return None


def _detections(results: Sequence[Array | None]) -> list[Detections | None]:
    return [None if rows is None else Detections.from_rows(rows) for rows in results]


def _contrast(row: Array, reference: Reference) -> float:
    """The mean distance to the outputs for the other pictures."""
    others = [other for other in (*reference.places, *reference.swapped) if other is not None and other is not row]
    return sum(_length(row - other) for other in others) / max(1, len(others))


def _length(vector: Array) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))
