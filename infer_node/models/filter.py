"""Which of a model's objects are published: threshold, classes, NMS and the most objects."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from infer_node.models.classes import class_ids
from infer_node.models.detections import Detections
from infer_node.settings import FilterSettings

_MAX_CANDIDATES = 3000  # for NMS, of one image


@dataclass(frozen=True)
class Filter:
    threshold: float = 0.5
    classes: frozenset[int] | None = None
    max_objects: int = 300

    @classmethod
    def of(cls, settings: FilterSettings, labels: Mapping[int, str], model: str) -> "Filter":
        return cls(settings.threshold, class_ids(labels, settings.classes, model), settings.max_objects)

    def apply(self, found: Detections, nms_iou: float | None) -> Detections:
        if found and found.scores[-1] < self.threshold:
            found = found[found.scores >= self.threshold]
        if found and self.classes is not None:
            found = found[np.isin(found.class_ids, list(self.classes))]
        if nms_iou is None or len(found) < 2:
            return found if len(found) <= self.max_objects else found[: self.max_objects]
        return found[_suppress(found[:_MAX_CANDIDATES], nms_iou, self.max_objects)]


def _suppress(found: Detections, iou: float, most: int) -> list[int]:
    """Greedy NMS within each class. Overlaps are worked out a block of rows at a time, which bounds the memory."""
    class_id, (x1, y1, x2, y2) = found.class_ids, found.boxes.astype(np.float32).T
    areas, suppressed, kept = (x2 - x1) * (y2 - y1), np.zeros(len(found), bool), list[int]()
    for start in range(0, len(found), 64):
        block = np.s_[start : start + 64, None]
        width = np.maximum(np.minimum(x2[block], x2) - np.maximum(x1[block], x1), 0)
        shared = width * (np.minimum(y2[block], y2) - np.maximum(y1[block], y1))
        overlaps = (shared > iou * (areas[block] + areas - shared)) & (class_id[block] == class_id)
        for index, overlapped in enumerate(overlaps, start):
            if not suppressed[index]:
                kept.append(index)
                suppressed |= overlapped
        if len(kept) >= most:
            break
    return kept[:most]
