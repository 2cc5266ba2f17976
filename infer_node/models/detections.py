"""Which of a model's objects are published."""

from dataclasses import dataclass

import numpy as np

from infer_node.models.family import Rows

_MAX_CANDIDATES = 3000  # for NMS, of one image


@dataclass(frozen=True)
class Selection:
    threshold: float = 0.5
    classes: frozenset[int] | None = None
    max_objects: int = 300

    def apply(self, rows: list[list[float]], nms_iou: float | None) -> list[list[float]]:
        """`rows` are one image's (class, score, x1, y1, x2, y2), best first."""
        rows = [row for row in rows if row[1] >= self.threshold and (self.classes is None or row[0] in self.classes)]
        if nms_iou is None or len(rows) < 2:
            return rows[: self.max_objects]
        survivors = _suppress(np.array(rows[:_MAX_CANDIDATES], np.float32), nms_iou, self.max_objects)
        return [rows[index] for index in survivors]


def _suppress(rows: Rows, iou: float, most: int) -> list[int]:
    """Greedy NMS within each class. Overlaps are worked out a block of rows at a time, which bounds the memory."""
    class_id, _, x1, y1, x2, y2 = rows.T
    areas, beaten, survivors = (x2 - x1) * (y2 - y1), np.zeros(len(rows), bool), list[int]()
    for start in range(0, len(rows), 64):
        block = np.s_[start : start + 64, None]
        width = np.maximum(np.minimum(x2[block], x2) - np.maximum(x1[block], x1), 0)
        shared = width * (np.minimum(y2[block], y2) - np.maximum(y1[block], y1))
        beats = (shared > iou * (areas[block] + areas - shared)) & (class_id[block] == class_id)
        for index, rivals in enumerate(beats, start):
            if not beaten[index]:
                survivors.append(index)
                beaten |= rivals
        if len(survivors) >= most:
            break
    return survivors[:most]
