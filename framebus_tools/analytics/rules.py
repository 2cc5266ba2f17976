"""Turns tracks into zone and line events. An object's position is the middle of its box's lower edge.

Boxes jitter, so a crossing or an exit counts only once the object is a margin beyond the line or the zone's edge.
What an object does before the attributes that a rule asks for are settled is held back until they are.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from common.polygons import Point, Polygon, encloses, foot
from framebus import Detection
from framebus.detection import Attributes
from framebus_tools.analytics.tracking.tracker import Track
from framebus_tools.site.shapes import Line, Rules, Where, Zone
from infer_node.models.classes import normalised

Reason = Literal["left", "lost", "offline", "ended", "stopped"]

_MARGIN_OF_FRAME, _MARGIN_OF_BOX = 0.025, 0.1  # of their shorter sides; the larger counts
_MAX_HELD = 100  # crossings and visits of one track


class Unjudged(NamedTuple):
    rule: str
    attribute: str


@dataclass(frozen=True)
class RuleEvent:
    """`item` is the object as it was last seen, under the label that it is counted by, with its settled attributes.

    An exit that was not seen happen has `last_seen`: the Unix time of the last frame that had the object.
    """

    type: Literal["enter", "dwell", "exit", "cross"]
    name: str
    item: Detection
    dwell: float | None = None
    direction: Literal["in", "out"] | None = None
    reason: Reason | None = None
    last_seen: float | None = None


@dataclass
class _Side:
    """Which side of a line an object is on. `within` says whether it last passed between the line's ends."""

    right: bool
    within: bool = False


@dataclass
class _Visit:
    """`entered` is the object as it was counted. Its exit has the same label, and the same attributes of `where`.

    `inside` adds up the seconds between sightings in the zone, and `is_due` says that the visit counts if `where` fits.
    """

    began: float
    last_inside: float
    where: Where = field(default_factory=dict)
    inside: float = 0.0
    is_due: bool = False
    entered: Detection | None = None
    has_dwelt: bool = False

    def counted(self, item: Detection) -> Detection:
        """The object with its present box and attributes, but the label and `where` attributes that it entered with."""
        assert self.entered
        kept = {name: each for name, each in self.entered.attributes.items() if normalised(name) in self.where}
        return replace(self.entered, box=item.box, attributes=Attributes({**item.attributes, **kept}))


@dataclass
class _Followed:
    """`held` has the events of each crossing and each whole visit that wait for the track's attributes."""

    track: Track
    item: Detection
    at: Point
    seconds: float
    last_seen: float = 0.0
    visits: dict[str, _Visit] = field(default_factory=dict)
    sides: dict[str, _Side] = field(default_factory=dict)
    held: deque[list[RuleEvent]] = field(default_factory=lambda: deque(maxlen=_MAX_HELD))

    def is_settled(self, where: Where) -> bool:
        return not where or self.track.attributes.are_settled(where, self.track.seen_at)

    def enter(self, zone: str) -> Iterator[RuleEvent]:
        visit = self.visits[zone]
        if visit.is_due and not visit.entered and self.is_settled(visit.where) and fits(visit.where, self.item):
            visit.entered = self.item
            yield RuleEvent("enter", zone, self.item)

    def leave(self, zone: str, reason: Reason, dwell_seconds: float | None = None) -> Iterator[RuleEvent]:
        yield from self.enter(zone)
        visit = self.visits.pop(zone)
        stay, last_seen = visit.last_inside - visit.began, None if reason == "left" else self.last_seen
        leaving = RuleEvent("exit", zone, self.item, stay, reason=reason, last_seen=last_seen)
        if visit.entered:
            yield replace(leaving, item=visit.counted(self.item))
        elif visit.is_due and not self.is_settled(visit.where):
            has_dwelt = dwell_seconds is not None and round(stay, 6) >= dwell_seconds
            dwelling = [RuleEvent("dwell", zone, self.item, stay)] * has_dwelt
            self.held.append([RuleEvent("enter", zone, self.item), *dwelling, leaving])


class RuleKeeper:
    """Applies one camera's zones and lines to its tracks."""

    def __init__(self, rules: Rules, width: int, height: int, unjudged: set[Unjudged]) -> None:
        self.rules, self._width, self._height, self._unjudged = rules, width, height, unjudged
        self._followed: dict[Track, _Followed] = {}

    @property
    def inside(self) -> Counter[str]:
        return Counter(name for each in self._followed.values() for name, visit in each.visits.items() if visit.entered)

    @property
    def track_ids(self) -> set[int | None]:
        return {track.id for track in self._followed}

    def follow(self, track: Track, item: Detection, shot_at: float) -> Iterator[RuleEvent]:
        """The events of a track that is in this frame. For a new one, its path from before it had an id is replayed."""
        path = [(item, track.seen_at)]
        if (followed := self._followed.get(track)) is None:
            path[:0] = [(replace(item, box=(box[0], box[1], box[2], box[3])), seconds) for box, seconds in track.early]
            first, seconds = path[0]
            at = foot(first.box, self._width, self._height)
            followed = self._followed[track] = _Followed(track, first, at, seconds)
        followed.last_seen = shot_at
        for sighting, seconds in path:
            yield from self._move(followed, sighting, seconds, may_enter=sighting is item and not track.is_undecided)

    def drop(self, tracks: Sequence[Track] | None, reason: Reason) -> Iterator[RuleEvent]:
        """These tracks, or all, have ended. Their objects exit their zones."""
        for track in list(self._followed) if tracks is None else tracks:
            if followed := self._followed.pop(track, None):
                for name in list(followed.visits):
                    yield from followed.leave(name, reason, self.rules.zones[name].dwell_seconds)
                yield from self._release(followed, has_ended=True)

    def edit(self, rules: Rules) -> Iterator[RuleEvent]:
        """Changes the rules. Objects exit a deleted zone. Moving a line past an object is not a crossing."""
        before, self.rules = self.rules, rules
        same = {
            name for name in rules.lines.keys() & before.lines if before.lines[name].points == rules.lines[name].points
        }
        for followed in self._followed.values():
            followed.sides = {name: side for name, side in followed.sides.items() if name in same}
            for name in [name for name in followed.visits if name not in rules.zones]:
                yield from followed.leave(name, "stopped")

    def _release(self, followed: _Followed, has_ended: bool = False) -> Iterator[RuleEvent]:
        """Judges what was held back, once. A track that has ended is judged by the votes that it has."""
        for _ in range(len(followed.held)):
            first, *_ = events = followed.held.popleft()
            if (shape := (self.rules.lines if first.type == "cross" else self.rules.zones).get(first.name)) is None:
                continue
            if not (has_ended or followed.is_settled(shape.where)):
                followed.held.append(events)
            elif fits(shape.where, followed.item):
                attributes = followed.item.attributes
                yield from (replace(event, item=replace(event.item, attributes=attributes)) for event in events)
            else:
                lacking = shape.where.keys() - map(normalised, followed.item.attributes)
                self._unjudged.update(Unjudged(first.name, name) for name in lacking)

    def _move(self, followed: _Followed, item: Detection, seconds: float, may_enter: bool) -> Iterator[RuleEvent]:
        x1, y1, x2, y2 = item.box
        margin = max(_MARGIN_OF_FRAME * min(self._width, self._height), _MARGIN_OF_BOX * min(x2 - x1, y2 - y1))
        before, followed.item, followed.at = followed.at, item, foot(item.box, self._width, self._height)
        if followed.held:
            yield from self._release(followed)
        for name, line in self.rules.lines.items():
            yield from self._line_events(followed, name, line, before, margin)
        for name, zone in self.rules.zones.items():
            if encloses(zone.points, followed.at):
                yield from _stay(followed, name, zone, seconds, may_enter)
            elif name in followed.visits and self._distance(followed.at, zone.points) > margin:
                yield from followed.leave(name, "left", zone.dwell_seconds)
        followed.seconds = seconds

    def _line_events(
        self, followed: _Followed, name: str, line: Line, before: Point, margin: float
    ) -> Iterator[RuleEvent]:
        start, end = map(self._in_pixels, line.points)
        was, now = _relative(self._in_pixels(before), start, end), _relative(self._in_pixels(followed.at), start, end)
        side = followed.sides.get(name) or followed.sides.setdefault(name, _Side(was.imag > 0))
        if (was.imag > 0) != (now.imag > 0):
            side.within = 0 <= (was + (now - was) * was.imag / (was.imag - now.imag)).real <= 1
        if (now.imag > 0) != side.right and abs(now.imag * (end - start)) > margin:
            side.right = not side.right
            if side.within and counts(line, followed.item):
                event = RuleEvent("cross", name, followed.item, direction="in" if side.right else "out")
                if not followed.is_settled(line.where):
                    followed.held.append([event])
                elif fits(line.where, followed.item):
                    yield event

    def _in_pixels(self, point: Point) -> complex:
        return complex(point[0] * self._width, point[1] * self._height)

    def _distance(self, point: Point, polygon: Polygon) -> float:
        at, corners = self._in_pixels(point), list(map(self._in_pixels, polygon))
        edges = [(a, b) for a, b in zip(corners, [*corners[1:], corners[0]], strict=True) if a != b]
        return min(abs(at - a - min(1, max(0, _relative(at, a, b).real)) * (b - a)) for a, b in edges)


def _stay(followed: _Followed, name: str, zone: Zone, seconds: float, may_enter: bool) -> Iterator[RuleEvent]:
    visit = followed.visits.get(name) or followed.visits.setdefault(name, _Visit(seconds, seconds))
    if visit.last_inside == followed.seconds:
        visit.inside += seconds - visit.last_inside
    visit.last_inside, stay = seconds, round(seconds - visit.began, 6)
    if not visit.entered:
        visit.is_due = round(visit.inside, 6) >= zone.min_seconds and counts(zone, followed.item)
        visit.where = zone.where
        if may_enter:
            yield from followed.enter(name)
    if visit.entered and not visit.has_dwelt and zone.dwell_seconds is not None and stay >= zone.dwell_seconds:
        visit.has_dwelt = True
        yield RuleEvent("dwell", name, visit.counted(followed.item), stay)


def counts(shape: Zone | Line, item: Detection) -> bool:
    return not shape.classes or normalised(item.label) in shape.classes or str(item.class_id) in shape.classes


def fits(where: Where, item: Detection) -> bool:
    labels = {normalised(name): normalised(each.label) for name, each in item.attributes.items()} if where else {}
    return all(labels.get(name) in wanted for name, wanted in where.items())


def _relative(point: complex, start: complex, end: complex) -> complex:
    """The point in units of the line's length: real is along the line, imaginary is to its right on the screen."""
    return (point - start) / (end - start)
