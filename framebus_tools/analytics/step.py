"""One channel's analytics, as a pure step: a frame in, and its tracked objects and events out.

It goes by the frames' own times and reads no clock, so the same frames always give the same events.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from common.polygons import stands_in
from framebus import Detection, Frame
from framebus.detection import Box
from framebus_tools.analytics.rules import Reason, RuleEvent, RuleKeeper, Unjudged
from framebus_tools.analytics.tracking.tracker import Track, Tracker
from framebus_tools.site.shapes import Rules

BREAK_SECONDS = 30.0  # with no frame for this long, nothing in the next one is known


class Step(NamedTuple):
    """`objects` are the frame's, less those that are ignored. `indices` are their places in the frame's."""

    objects: list[Detection]
    events: list[RuleEvent]
    indices: list[int]


@dataclass
class _Run:
    last: Frame
    tracker: Tracker
    keeper: RuleKeeper


class ChannelAnalytics:
    """`unjudged` gathers the rules that an object passed without an attribute that they ask for."""

    def __init__(self, ids: Iterator[int]) -> None:
        self._ids, self.unjudged = ids, set[Unjudged]()
        self._run: _Run | None = None

    @property
    def inside(self) -> Counter[str]:
        return self._run.keeper.inside if self._run else Counter()

    @property
    def track_ids(self) -> set[int | None]:
        """The ids of all tracks, also of those that are out of sight."""
        return self._run.keeper.track_ids if self._run else set()

    @property
    def is_outrun(self) -> bool:
        """Whether the frames are too far apart for what moves in them."""
        return bool(self._run and self._run.tracker.is_outrun)

    def repeats(self, frame: Frame) -> bool:
        """Whether this frame has been counted already. A file repeats a few after a restart of the node."""
        return bool(self._run and self._run.last.epoch == frame.epoch and frame.frame <= self._run.last.frame)

    def break_before(self, frame: Frame) -> Reason | None:
        """Why this frame does not go on from the last, if it does not."""
        if self._run is None:
            return None
        last = self._run.last
        if last.epoch != frame.epoch:
            return "offline" if last.file is None else "ended"
        resized = (last.width, last.height) != (frame.width, frame.height)
        return "offline" if resized or seconds_of(frame) - seconds_of(last) > BREAK_SECONDS else None

    def step(self, frame: Frame, rules: Rules) -> Step | None:
        """None for a frame that `repeats`."""
        if self.repeats(frame):
            return None
        events = self.end(reason) if (reason := self.break_before(frame)) else []
        size = frame.width, frame.height
        run = self._run = self._run or _Run(frame, Tracker(*size, self._ids), RuleKeeper(rules, *size, self.unjudged))
        run.last = frame
        if rules is not run.keeper.rules:
            events += run.keeper.edit(rules)
        indices = [
            index
            for index, item in enumerate(frame.objects)
            if not (rules.ignore and stands_in(rules.ignore, item.box, *size))
        ]
        objects = [frame.objects[index] for index in indices]
        unchanged = frame.reused or frame.dozing
        found, ended = run.tracker.update(objects, seconds_of(frame), rules.tracker.track_threshold, unchanged)
        events += run.keeper.drop(ended, "lost")
        for index, item in enumerate(objects):
            if track := found.get(index):
                box = _clipped(track, *size)
                objects[index] = _tracked(item, box, track.id)
                label, class_id = track.kind
                settled = Detection(box, item.score, class_id, label, track.id, track.attributes.winners)
                events += run.keeper.follow(track, settled, frame.time if frame.recorded is None else frame.recorded)
        return Step(objects, events, indices)

    def end(self, reason: Reason) -> list[RuleEvent]:
        """Every object exits its zones. Later ones get new ids."""
        run, self._run = self._run, None
        return list(run.keeper.drop(None, reason)) if run else []


def seconds_of(frame: Frame) -> float:
    """The frame's time for the tracker. Images with no time of their own count as 25 frames a second."""
    if frame.pts is not None:
        return frame.pts
    return frame.recorded or (frame.time if frame.file is None else frame.frame / 25)


def _tracked(item: Detection, box: Box, track_id: int | None) -> Detection:
    """A copy with the track's box and id. `dataclasses.replace` is slower."""
    details = item.attributes, item.embedding, item.keypoints, item.mask
    return Detection(box, item.score, item.class_id, item.label, track_id, *details)


def _clipped(track: Track, width: int, height: int) -> Box:
    x1, y1, x2, y2 = track.box
    x1, y1, x2, y2 = max(x1, 0.0), max(y1, 0.0), min(x2, float(width)), min(y2, float(height))
    return (round(x1, 2), round(y1, 2), round(x2, 2), round(y2, 2)) if x1 < x2 and y1 < y2 else track.seen.box
