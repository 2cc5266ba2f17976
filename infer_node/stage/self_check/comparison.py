"""What the self-check compares: a detector's boxes, or a secondary model's raw outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from infer_node.models.detections import Detections
from infer_node.models.detector import Detector
from infer_node.models.family import Array
from infer_node.models.filter import Filter
from infer_node.models.network import Network, Outputs
from infer_node.stage.self_check import boxes

_CANDIDATES = Filter(threshold=0.001, max_objects=100)  # the pictures show no object, so the scores are low
_ROUNDING = 0.05  # of the outputs' length
# Of the distance between two pictures' outputs. With real models, bf16 gives up to 0.04. In INT8, one value
# that rounds the other way upsets those after it, which gives up to 0.7.
_MAX_ERROR, _MAX_ERROR_IN_INT8 = 0.5, 0.8


@dataclass(frozen=True)
class Reference:
    """The right result for each picture, and for the first few with U and V swapped. None is NaN."""

    places: Sequence[Array | None]
    swapped: Sequence[Array | None]


class Comparison(Protocol):
    fewest_pictures: int

    def read(self, outputs: Outputs, count: int) -> list[Array | None]: ...

    def is_blind(self, reference: Reference) -> bool:
        """Whether the model's outputs for the pictures are too alike to tell them apart."""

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
        expected = boxes.Reference(_detections(reference.places), _detections(reference.swapped))
        return boxes.find_mismatch(_detections(batch), expected)


class RawOutputs:
    """An error is measured against how much the outputs differ between pictures, so it takes a few of those."""

    fewest_pictures = 4

    def __init__(self, network: Network) -> None:
        quantized = any(node.get_type_name() == "FakeQuantize" for node in network.model.get_ops())
        self._max_error = _MAX_ERROR_IN_INT8 if quantized else _MAX_ERROR

    def read(self, outputs: Outputs, count: int) -> list[Array | None]:
        rows = np.hstack([output[:count].reshape(count, -1) for output in outputs])
        return [row if np.isfinite(row).all() else None for row in rows]

    def is_blind(self, reference: Reference) -> bool:
        return all(row is None or _contrast(row, reference) <= _ROUNDING * _length(row) for row in reference.places)

    def mismatch(self, batch: Sequence[Array | None], reference: Reference) -> str | None:
        for place, (got, expected) in enumerate(zip(batch, reference.places, strict=False)):
            if got is None or expected is None:
                continue
            error, contrast = _length(got - expected), _contrast(expected, reference)
            if error <= max(_ROUNDING * _length(expected), self._max_error * contrast / 2):
                continue
            picture = f"picture {place + 1} of a batch of {len(batch)}"
            distance, nearest = _nearest(got, place, reference)
            if distance < error / 2:
                return f"{picture} gets {nearest}"
            if error > self._max_error * contrast:
                return f"the outputs for {picture} differ by more than rounding explains"
        return None


def _detections(results: Sequence[Array | None]) -> list[Detections | None]:
    return [None if rows is None else Detections.from_rows(rows) for rows in results]


def _nearest(got: Array, place: int, reference: Reference) -> tuple[float, str]:
    """The distance to the most similar of the right answers, and which that is."""
    answers = {f"the answer for picture {other + 1}": row for other, row in enumerate(reference.places)}
    if place < len(reference.swapped):
        answers["the answer that it has with U and V swapped"] = reference.swapped[place]
    return min((_length(got - row), what) for what, row in answers.items() if row is not None)


def _contrast(row: Array, reference: Reference) -> float:
    """The mean distance to the outputs for the other pictures."""
    others = [other for other in (*reference.places, *reference.swapped) if other is not None and other is not row]
    return sum(_length(row - other) for other in others) / max(1, len(others))


def _length(vector: Array) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))
