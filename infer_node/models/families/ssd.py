"""Models that end in DetectionOutput, such as vehicle-detection-0200."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
)


class Ssd:
    name = "ssd"
    convention = Convention("BGR")
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        return [(*shape[:2], *shape[3:]) for shape in model.outputs.values()] == [(1, 1, 7)]

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        """One table holds the rows of the whole batch. An image index of -1 ends it, and later rows are stale."""
        (table,) = outputs.values()
        rows = table[0, 0]
        valid = np.logical_and.accumulate(rows[:, 0] >= 0)
        return np.asarray(rows[valid & (rows[:, 2] >= threshold)], np.float32)
