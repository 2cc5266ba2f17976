"""One channel's tracks, by Roboflow's OC-SORT."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from trackers import OCSORTTracker
from trackers.utils.state_representations import XYXYStateEstimator

from framebus import Detection, Frame

_LONGEST_STEP = 0.4  # seconds. A track is lost after 1 s, so this cap lets it miss a frame at any frame rate.
_SHORTEST_STEP = 1e-3
_MAX_OBJECTS = 500


class Tracks:
    """Tracks objects over one continuous run of frames. All runs share `ids`, so that no id is used twice."""

    def __init__(self, threshold: float, ids: Iterator[int]) -> None:
        self._tracker = OCSORTTracker(
            minimum_consecutive_frames=1,
            minimum_iou_threshold=0.2,
            high_conf_det_threshold=threshold,
            state_estimator_class=XYXYStateEstimator,
        )
        self._new_ids, self._ids = ids, dict[int, int]()
        self._clock = 0.0

    @property
    def alive(self) -> set[int]:
        """The ids of the current tracks, including those whose object is briefly out of sight."""
        return set(self._ids.values())

    def update(self, frame: Frame, step: float) -> list[Detection]:
        """Returns the frame's objects, in order. Tracked ones get their id and the Kalman filter's smoothed box."""
        self._clock += min(max(step, _SHORTEST_STEP), _LONGEST_STEP)
        detections = replace(frame, objects=frame.objects[:_MAX_OBJECTS]).to_supervision()
        detections.data["index"] = np.arange(len(detections))
        found, known = self._tracker.update(detections, timestamp=self._clock), self._tracker.tracked_objects
        assert known.tracker_id is not None
        assert found.tracker_id is not None
        clipped = known.xyxy.astype(float).clip(0, (frame.width, frame.height) * 2).round(2).tolist()
        boxes = dict(zip(known.tracker_id.tolist(), clipped, strict=True))
        self._ids = {sort_id: self._ids.get(sort_id) or next(self._new_ids) for sort_id in boxes}
        objects = list(frame.objects)
        for index, sort_id in zip(found.data.get("index", ()), found.tracker_id.tolist(), strict=True):
            if box := boxes.get(sort_id):
                has_area = box[0] < box[2] and box[1] < box[3]
                item = objects[index]
                objects[index] = replace(item, box=tuple(box) if has_area else item.box, track_id=self._ids[sort_id])
        return objects
