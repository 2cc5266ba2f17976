"""Models that end in DetectionOutput, such as vehicle-detection-0200."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import Misfit, Sample, Verdict, Verifiable, are_integers, check_list
from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    as_fractions,
)


class Ssd(Verifiable):
    name = "ssd"
    convention = Convention("BGR")
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        return [(*shape[:2], *shape[3:]) for shape in model.outputs.values()] == [(1, 1, 7)]

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        if "DetectionOutput" in model.operations:
            return Verdict("fractions")
        rows = _valid_rows(sample())
        if not are_integers(rows[:, 0]):
            raise Misfit("its first column does not number the images")
        return Verdict(check_list(rows[:, 3:], rows[:, 2], rows[:, 1], model))

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        rows = _valid_rows(outputs)
        found = np.asarray(rows[rows[:, 2] >= threshold], np.float32)
        found[:, 3:] = as_fractions(found[:, 3:], model)
        return found


def _valid_rows(outputs: Mapping[str, Array]) -> Array:
    """One table holds the rows of the whole batch. An image index of -1 ends it, and later rows are stale."""
    (table,) = outputs.values()
    rows: Array = table[0, 0]
    return rows[np.logical_and.accumulate(rows[:, 0] >= 0)]
