"""Follows one camera's objects from frame to frame, by how they move. Boxes need not overlap."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from framebus import Detection
from framebus_tools.analytics.motion import Floats, Motion

MAX_OBJECTS = 500
LOST_SECONDS, LOST_FRAMES = 2.0, 3
STILL_SECONDS, STILL_LOST_SECONDS = 3.0, 60.0
_STILL_RADIUS = 0.15  # of its size
_NEW_LOST_SECONDS = 0.25
_SURE_SCORE, _SURE_SECONDS = 0.85, 0.3  # either makes a track of what is seen again
_MAX_COST, _NEW_COST, _LABEL_COST, _REST_COST = 9.0, 1.0, 1.5, 3.0
_SAME_OBJECT_IOU = 0.7
_LONGEST_STEP = 2.0  # beyond it, where a thing has moved to is anyone's guess
_SLOW_STEP, _CLEAR_SCORE, _LEAP = 0.15, 0.7, 2.5  # seconds between frames; a score that is no flicker; sizes


@dataclass(eq=False, slots=True)
class Track:
    """It has no `id` until it is sure. `seen` is its latest detection, and `box` that, smoothed."""

    first: Detection
    born_at: float
    seen: Detection
    seen_at: float
    box: Sequence[float]
    rest: tuple[complex, float] = complex(math.nan), 0.0  # where it has stayed, and since when
    id: int | None = None
    misses: int = 0
    votes: Counter[tuple[str, int]] = field(default_factory=Counter)
    kind: tuple[str, int] = ("", 0)  # the label and class that it has mostly had

    @property
    def is_still(self) -> bool:
        return self.seen_at - self.rest[1] >= STILL_SECONDS

    @property
    def is_sure(self) -> bool:
        return self.seen.score >= _SURE_SCORE or round(self.seen_at - self.born_at, 6) >= _SURE_SECONDS

    def note(self, item: Detection, box: Sequence[float], seconds: float) -> None:
        self.seen, self.seen_at, self.box, self.misses = item, seconds, box, 0
        self.votes[kind := (item.label, item.class_id)] += 1
        if self.votes[kind] > self.votes[self.kind]:
            self.kind = kind
        if not abs(_centre(box) - self.rest[0]) <= _STILL_RADIUS * _size(box):
            self.rest = _centre(box), seconds

    def is_lost(self, seconds: float) -> bool:
        if self.id is None:
            return seconds - self.seen_at > _NEW_LOST_SECONDS
        patience = STILL_LOST_SECONDS if self.is_still else LOST_SECONDS
        return seconds - self.seen_at > patience and self.misses >= LOST_FRAMES


class Tracker:
    """For one unbroken run of frames. All runs share `ids`, so that no id is used twice."""

    def __init__(self, width: int, height: int, ids: Iterator[int]) -> None:
        self._ids, self._motion = ids, Motion(width, height)
        self._tracks: list[Track] = []
        self._seconds = self._step = 0.0
        self._too_fast = deque[bool](maxlen=10)

    @property
    def is_outrun(self) -> bool:
        """Whether half of the latest arrivals were seen only once, or leapt so far that following them was a guess."""
        return sum(self._too_fast) >= max(3, len(self._too_fast) / 2)

    def update(
        self, objects: Sequence[Detection], seconds: float, threshold: float
    ) -> tuple[dict[int, Track], list[Track]]:
        """The track of each object that has one with an id, by the object's index; and the tracks that have ended."""
        tracks = self._tracks
        self._step, self._seconds = min(max(seconds - self._seconds, 0), _LONGEST_STEP), seconds
        if not (tracks or objects):
            return {}, []
        boxes = np.array([item.box for item in objects[:MAX_OBJECTS]], np.float64).reshape(-1, 4)
        indices = _distinct(objects, boxes)
        resting = [row for row, track in enumerate(tracks) if track.misses and track.is_still]
        self._motion.predict(self._step, resting)
        rows, columns = self._match([objects[index] for index in indices], boxes[indices], resting)
        found = {indices[column]: tracks[row] for row, column in zip(rows, columns, strict=True)}
        self._motion.correct(rows, boxes[list(found)])
        for track in tracks:
            track.misses += 1
        for (index, track), box in zip(found.items(), self._motion.boxes[rows].tolist(), strict=True):
            self._continue(track, objects[index], box)
        new = [index for index in indices if index not in found and objects[index].score >= threshold]
        ended = self._renew([objects[index] for index in new], boxes[new])
        return {index: track for index, track in found.items() if track.id}, ended

    def _match(self, objects: list[Detection], boxes: Floats, resting: list[int]) -> tuple[list[int], list[int]]:
        """The tracks that have an object, and their objects. The most likely pairing overall is taken."""
        if not (self._tracks and objects):
            return [], []
        rows, columns, fit = self._motion.costs(boxes)
        kinds, is_new = np.array([(track.kind[1], track.id is None) for track in self._tracks]).T
        doubt = _NEW_COST * is_new
        doubt[resting] += _REST_COST
        relabelled = kinds[rows] != np.array([item.class_id for item in objects])[columns]
        costs = np.full((len(self._tracks), len(objects)), _MAX_COST)
        costs[rows, columns] = np.minimum(fit + doubt[rows] + _LABEL_COST * relabelled, _MAX_COST)
        rows, columns = linear_sum_assignment(costs)
        likely = costs[rows, columns] < _MAX_COST
        return rows[likely].tolist(), columns[likely].tolist()

    def _continue(self, track: Track, item: Detection, box: Sequence[float]) -> None:
        if track.votes.total() == 1:
            self._too_fast.append(abs(_centre(box) - _centre(track.box)) > _LEAP * max(_size(box), _size(track.box)))
        track.note(item, box, self._seconds)
        if track.id is None and track.is_sure:
            track.id = next(self._ids)

    def _renew(self, new: list[Detection], boxes: Floats) -> list[Track]:
        """Starts tracks, and returns those that have ended: they are lost, or have left the frame."""
        tracks, seconds = self._tracks, self._seconds
        kept = [
            row
            for row, (track, is_outside) in enumerate(zip(tracks, self._motion.outside, strict=True))
            if not (track.misses and (is_outside or track.is_lost(seconds)))
        ]
        if len(kept) > 2 * MAX_OBJECTS:
            kept = sorted(sorted(kept, key=lambda row: tracks[row].misses)[: 2 * MAX_OBJECTS])
        if not new and len(kept) == len(tracks):
            return []
        self._motion.renew(kept, boxes)
        self._tracks = [tracks[row] for row in kept]
        for item in new:
            self._tracks.append(track := Track(item, seconds, item, seconds, item.box))
            track.note(item, item.box, seconds)
        ended = [tracks[row] for row in sorted({*range(len(tracks))} - {*kept})]
        if self._step > _SLOW_STEP:
            self._too_fast.extend(True for each in ended if each.votes.total() == 1 and each.seen.score >= _CLEAR_SCORE)
        return ended


def _centre(box: Sequence[float]) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def _size(box: Sequence[float]) -> float:
    return math.sqrt(abs((box[2] - box[0]) * (box[3] - box[1])))


def _distinct(objects: Sequence[Detection], boxes: Floats) -> list[int]:
    """Leaves out each box that repeats a better one under another label. Detectors suppress only within a class."""
    if len({item.class_id for item in objects}) < 2:
        return list(range(len(boxes)))
    classes, (x1, y1, x2, y2) = np.array([item.class_id for item in objects[: len(boxes)]]), boxes.T
    shared = (np.minimum.outer(x2, x2) - np.maximum.outer(x1, x1)).clip(0)
    shared *= (np.minimum.outer(y2, y2) - np.maximum.outer(y1, y1)).clip(0)
    areas = (x2 - x1) * (y2 - y1)
    same = (shared > _SAME_OBJECT_IOU * (np.add.outer(areas, areas) - shared)) & np.not_equal.outer(classes, classes)
    return list(np.flatnonzero(~np.triu(same, 1).any(axis=0)).tolist())
