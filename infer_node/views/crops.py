"""Which of a frame's objects a secondary model looks at, and which keep the answer that they have."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from common.geometry import Rect
from infer_node.models.boxes import iou
from infer_node.models.detections import Detections
from infer_node.stage.stage import Secondary
from infer_node.views.lane import View

_SAME_PLACE = 0.8  # the IoU of an object that has hardly moved since it was looked at
_CAMERA_EVERY = 1.0


class _Looked(NamedTuple):
    box: list[float]
    class_id: int
    pts: float
    view: View


class Crops:
    """Chooses one channel's crops for one secondary model. An object that is missing from a frame is forgotten."""

    def __init__(self, secondary: Secondary, live: bool) -> None:
        self._classes, self._settings = secondary.classes, secondary.settings
        self._every = _CAMERA_EVERY * live if self._settings.every is None else self._settings.every
        self._epoch, self._looked = "", list[_Looked]()

    def choose(self, found: Detections) -> list[int]:
        """The indices of the objects to look at, best first."""
        classes, least = self._classes, self._settings.min_size
        chosen = [
            index
            for index, (class_id, (x1, y1, x2, y2)) in enumerate(
                zip(found.class_ids.tolist(), found.boxes.tolist(), strict=True)
            )
            if (classes is None or class_id in classes) and min(x2 - x1, y2 - y1) >= least
        ]
        return chosen[: self._settings.max_objects]

    def views(self, found: Detections, epoch: str, pts: float | None, ask: Callable[[Rect], View]) -> dict[int, View]:
        """For each chosen object's index: a new view, or that of an earlier frame, which may still be under way."""
        chosen, boxes = self.choose(found), found.boxes.tolist()
        if pts is None or not self._every:
            return {index: ask(_region(boxes[index])) for index in chosen}
        fresh = [
            looked
            for looked in self._looked
            if epoch == self._epoch and abs(pts - looked.pts) < self._every and not looked.view.has_failed
        ]
        same = _same_objects(found[chosen], fresh) if chosen and fresh else {}
        self._epoch = epoch
        self._looked = [
            same.get(place) or _Looked(boxes[index], int(found.class_ids[index]), pts, ask(_region(boxes[index])))
            for place, index in enumerate(chosen)
        ]
        return {index: looked.view for index, looked in zip(chosen, self._looked, strict=True)}


def _same_objects(found: Detections, earlier: list[_Looked]) -> dict[int, _Looked]:
    """Pairs objects with earlier ones in the same place. A pair with a rival is left out: the two may have swapped."""
    overlaps = iou(found.boxes[:, None], np.array([looked.box for looked in earlier]))
    close = (overlaps >= _SAME_PLACE) & (found.class_ids[:, None] == [looked.class_id for looked in earlier])
    alone = close & (close.sum(axis=0) == 1) & (close.sum(axis=1, keepdims=True) == 1)
    return {place: earlier[other] for place, other in np.argwhere(alone).tolist()}


def _region(box: list[float]) -> Rect:
    """The pixels that the box touches."""
    x, y = int(box[0]), int(box[1])
    return Rect(x, y, math.ceil(box[2]) - x, math.ceil(box[3]) - y)
