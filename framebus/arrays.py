"""A frame's objects as numpy arrays. Imported only on demand, so that numpy stays optional."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framebus.detection import Detection

if TYPE_CHECKING:
    from supervision import Detections


class Arrays(NamedTuple):
    """`boxes` is (objects, 4). `track_ids` is -1 for an object that has none."""

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    labels: NDArray[np.str_]
    track_ids: NDArray[np.int64]


def to_numpy(objects: Sequence[Detection]) -> Arrays:
    return Arrays(
        np.array([item.box for item in objects], np.float32).reshape(-1, 4),
        np.array([item.score for item in objects], np.float32),
        np.array([item.class_id for item in objects], np.int64),
        np.array([item.label for item in objects], np.str_),
        np.array([-1 if item.track_id is None else item.track_id for item in objects], np.int64),
    )


def to_supervision(objects: Sequence[Detection]) -> "Detections":
    from supervision import Detections

    boxes, scores, class_ids, labels, track_ids = to_numpy(objects)
    tracked = track_ids if (track_ids >= 0).all() else None
    return Detections(boxes, confidence=scores, class_id=class_ids, tracker_id=tracked, data={"class_name": labels})
