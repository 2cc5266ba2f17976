"""Follows one camera's objects from frame to frame, by how they move and how they look. Boxes need not overlap."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from framebus import Detection
from framebus_tools.analytics.tracking.appearance import Appearance, MeanEmbedding
from framebus_tools.analytics.tracking.motion import Floats, Motion
from framebus_tools.analytics.tracking.stillness import Box, Stillness, centre, size
from framebus_tools.analytics.tracking.votes import VOTE_SECONDS, Votes

MAX_OBJECTS = 500
LOST_SECONDS, LOST_FRAMES, STILL_LOST_SECONDS = 2.0, 3, 60.0
KNOWN_LOST_SECONDS = 10.0  # of a track with an embedding; after LOST_SECONDS, only its appearance can bring it back
_NEW_LOST_SECONDS = 0.25
_SURE_SCORE, _SURE_SECONDS, _SURE_FRAMES = 0.85, 0.3, 30  # any of them makes a track of what is seen again
_MAX_COST, _NEW_COST, _LABEL_COST, _REST_COST = 9.0, 1.0, 1.5, 3.0
_APPEARANCE_COST, _UNDECIDED, _RECOGNISED = 15.0, 0.5, 0.6  # a cost for each unit of similarity, and two similarities
_SAME_OBJECT_IOU = 0.8
_LONGEST_STEP = 2.0  # seconds; motion cannot be predicted any further
_SLOW_STEP, _CLEAR_SCORE = 0.15, 0.7  # seconds between frames, and a score that is no flicker
_LEAP, _SLOWEST_STEP, _SLOW_LEAP = 2.5, 0.55, 0.3  # in sizes; at longer steps a queue of cars may seem to go backwards


class Kind(NamedTuple):
    label: str
    class_id: int


class Track:
    """One object, followed from frame to frame. It has no `id` until it `is_sure`.

    Attributes:
        seen: Its latest detection, at `seen_at`.
        box: The box of `seen`, smoothed.
        early: Its boxes and their times from before it had an id.
        kind: The label and class that it has had most often.
        attributes: The votes on its attributes.
        embedding: The mean of its embeddings.
    """

    __slots__ = (
        "attributes",
        "born_at",
        "box",
        "early",
        "embedding",
        "id",
        "kind",
        "misses",
        "seen",
        "seen_at",
        "stillness",
        "votes",
    )

    def __init__(self, item: Detection, seconds: float) -> None:
        self.id: int | None = None
        self.seen, self.seen_at, self.born_at, self.misses = item, seconds, seconds, 0
        self.box: Box = item.box
        self.early: list[tuple[Box, float]] = []
        self.kind = Kind(item.label, item.class_id)
        self.votes, self.stillness = Counter([self.kind]), Stillness(item.box, seconds)
        self.attributes, self.embedding = Votes(), MeanEmbedding()
        self.attributes.note(item, seconds)
        self.embedding.note(item)

    @property
    def is_sure(self) -> bool:
        age = round(self.seen_at - self.born_at, 6)
        return self.seen.score >= _SURE_SCORE or age >= _SURE_SECONDS or len(self.early) >= _SURE_FRAMES

    @property
    def is_undecided(self) -> bool:
        """Whether it is new, and has had several labels."""
        return len(self.votes) > 1 and self.seen_at - self.born_at < VOTE_SECONDS

    def note(self, item: Detection, box: Box, seconds: float) -> None:
        if self.id is None:
            self.early.append((self.box, self.seen_at))
        self.stillness.note(item.box, seconds)
        self.attributes.note(item, seconds)
        self.embedding.note(item)
        self.seen, self.seen_at, self.misses = item, seconds, 0
        self.box = self.stillness.home if self.stillness.home and self.stillness.is_obscured else box
        self.votes[kind := Kind(item.label, item.class_id)] += 1
        if self.votes[kind] > self.votes[self.kind]:
            self.kind = kind

    def is_lost(self, seconds: float) -> bool:
        if self.id is None:
            return seconds - self.seen_at > _NEW_LOST_SECONDS
        patience = KNOWN_LOST_SECONDS if self.embedding.is_known else LOST_SECONDS
        return self.is_gone_for(STILL_LOST_SECONDS if self.stillness.is_still else patience, seconds)

    def is_gone_for(self, patience: float, seconds: float) -> bool:
        return self.misses >= LOST_FRAMES and seconds - self.seen_at > patience


class Tracker:
    """For one unbroken run of frames. All runs share `ids`, so that no id is used twice."""

    def __init__(self, width: int, height: int, ids: Iterator[int]) -> None:
        self._ids, self._motion, self._appearance = ids, Motion(width, height), Appearance()
        self._tracks: list[Track] = []
        self._seconds = self._step = 0.0
        self._paused = False
        self._too_fast = deque[bool](maxlen=10)

    @property
    def is_outrun(self) -> bool:
        """Whether half of the latest arrivals were seen only once, or leapt so far that following them was a guess."""
        return sum(self._too_fast) >= max(3, len(self._too_fast) / 2)

    def update(
        self, objects: Sequence[Detection], seconds: float, threshold: float, unchanged: bool = False
    ) -> tuple[dict[int, Track], list[Track]]:
        """The track of each object that has one with an id, by the object's index; and the tracks that have ended.

        If the picture is `unchanged` after a long step, as in a doze, all that is in sight has stood still.
        """
        tracks = self._tracks
        self._step, self._seconds = min(max(seconds - self._seconds, 0), _LONGEST_STEP), seconds
        self._paused = unchanged and self._step > _SLOWEST_STEP
        if not (tracks or objects):
            return {}, []
        boxes = np.array([item.box for item in objects[:MAX_OBJECTS]], np.float64).reshape(-1, 4)
        indices = _distinct(objects, boxes)
        self._motion.predict(self._step)
        if self._paused:
            self._motion.hold({row: track.seen.box for row, track in enumerate(tracks) if not track.misses})
        self._motion.hold({row: home for row, track in enumerate(tracks) if (home := _hidden_at(track))})
        rows, columns = self._match([objects[index] for index in indices], boxes[indices])
        found = {indices[column]: tracks[row] for row, column in zip(rows, columns, strict=True)}
        self._motion.correct(rows, boxes[list(found)])
        for track in tracks:
            track.misses += 1
        for (index, track), box in zip(found.items(), self._motion.boxes[rows].tolist(), strict=True):
            self._continue(track, objects[index], box)
        new = [index for index in indices if index not in found and objects[index].score >= threshold]
        ended = self._renew([objects[index] for index in new], boxes[new])
        return {index: track for index, track in found.items() if track.id}, ended

    def _match(self, objects: list[Detection], boxes: Floats) -> tuple[list[int], list[int]]:
        """The tracks that have an object, and their objects. The most likely pairing overall is taken."""
        if not (self._tracks and objects):
            return [], []
        is_new, is_still, is_missed, is_gone = np.array(
            [
                (
                    each.id is None,
                    each.stillness.is_still,
                    each.misses > 0,
                    each.is_gone_for(LOST_SECONDS, self._seconds),
                )
                for each in self._tracks
            ]
        ).T
        rows, columns, fit = self._motion.costs(boxes, is_still, is_still & is_gone)
        doubt = _NEW_COST * is_new + _REST_COST * (is_still & is_missed)
        kinds = np.array([track.kind.class_id for track in self._tracks])
        relabelled = kinds[rows] != np.array([item.class_id for item in objects])[columns]
        embeddings = [track.embedding for track in self._tracks]
        if has_embeddings := any(embedding.is_known for embedding in embeddings):
            similarity = self._appearance.compare(embeddings, objects)[rows, columns]
            fit += _APPEARANCE_COST * np.nan_to_num(_UNDECIDED - similarity.clip(0, 1))
            is_overdue = is_gone & ~is_still & [embedding.is_known for embedding in embeddings]
            fit[is_overdue[rows] & ~(similarity >= _RECOGNISED)] = np.inf
        costs = np.full((len(self._tracks), len(objects)), _MAX_COST)
        costs[rows, columns] = np.minimum(fit + doubt[rows] + _LABEL_COST * relabelled, _MAX_COST)
        rows, columns = linear_sum_assignment(costs)
        likely = costs[rows, columns] < _MAX_COST
        paired = rows[likely].tolist(), columns[likely].tolist()
        if has_embeddings:
            fresh = [embeddings[row].is_fresh(objects[column]) for row, column in zip(*paired, strict=True)]
            self._appearance.learn(*paired, fresh)
        return paired

    def _continue(self, track: Track, item: Detection, box: Box) -> None:
        if track.votes.total() == 1 and not self._paused:
            leap = _SLOW_LEAP if self._step > _SLOWEST_STEP else _LEAP
            self._too_fast.append(abs(centre(box) - centre(track.box)) > leap * max(size(box), size(track.box)))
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
        self._tracks = [tracks[row] for row in kept] + [Track(item, seconds) for item in new]
        ended = [tracks[row] for row in sorted({*range(len(tracks))} - {*kept})]
        if self._step > _SLOW_STEP and not self._paused:
            self._too_fast.extend(True for each in ended if each.votes.total() == 1 and each.seen.score >= _CLEAR_SCORE)
        return ended


def _hidden_at(track: Track) -> Box | None:
    """Where to hold a still track that is hidden, so that it does not follow what passes in front of it."""
    return track.stillness.home if track.stillness.is_still and (track.misses or track.stillness.is_obscured) else None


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
