"""Turns tracks into zone and line events. An object's position is the middle of its box's lower edge.

Boxes jitter, so a crossing or an exit counts only once the object is a margin beyond the line or the zone's edge.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from common.polygons import Point
from framebus import Detection
from framebus_tools.site.shapes import Shapes

_MARGIN_OF_FRAME, _MARGIN_OF_BOX = 0.02, 0.1  # of their shorter sides; the larger counts


@dataclass(frozen=True)
class RuleEvent:
    type: Literal["enter", "exit", "cross"]
    name: str
    item: Detection
    dwell: float | None = None
    direction: Literal["in", "out"] | None = None


@dataclass
class _Side:
    """Which side of a line an object is on. `within` says whether it last passed between the line's ends."""

    right: bool
    within: bool = False


@dataclass
class _Track:
    item: Detection
    at: complex
    visits: dict[str, tuple[float, float]] = field(default_factory=dict)  # by zone: (entered, last seen inside)
    sides: dict[str, _Side] = field(default_factory=dict)

    def leave(self, zone: str) -> RuleEvent:
        entered, last = self.visits.pop(zone)
        return RuleEvent("exit", zone, self.item, last - entered)


class Crossings:
    """Applies one channel's zones and lines to its tracks. Points are complex numbers, in pixels."""

    def __init__(self, shapes: Shapes, width: int, height: int) -> None:
        self._width, self._height, self._margin = width, height, _MARGIN_OF_FRAME * min(width, height)
        self._zones, self._lines = self._in_pixels(shapes.zones), self._in_pixels(shapes.lines)
        self._tracks: dict[int, _Track] = {}

    @property
    def inside(self) -> Counter[str]:
        return Counter(name for track in self._tracks.values() for name in track.visits)

    def update(self, objects: Sequence[Detection], alive: set[int], seconds: float) -> Iterator[RuleEvent]:
        """Yields the events of one frame. An object whose track has ended exits its zones."""
        for track_id in sorted(self._tracks.keys() - alive):
            track = self._tracks.pop(track_id)
            yield from map(track.leave, list(track.visits))
        for item in objects:
            if item.track_id is not None:
                x1, y1, x2, y2 = item.box
                at = complex((x1 + x2) / 2, min(y2, self._height - 0.5))  # stay off a zone's bottom edge
                track = self._tracks.setdefault(item.track_id, _Track(item, at))
                margin = max(self._margin, _MARGIN_OF_BOX * min(x2 - x1, y2 - y1))
                before, track.item, track.at = track.at, item, at
                yield from self._line_events(track, before, margin)
                yield from self._zone_events(track, seconds, margin)

    def reshape(self, shapes: Shapes) -> Iterator[RuleEvent]:
        """Applies edited shapes. Objects exit a deleted zone. Moving a line past an object is not a crossing."""
        lines, self._lines, self._zones = self._lines, self._in_pixels(shapes.lines), self._in_pixels(shapes.zones)
        for track in self._tracks.values():
            track.sides = {name: side for name, side in track.sides.items() if lines[name] == self._lines.get(name)}
            yield from [track.leave(name) for name in track.visits.keys() - self._zones.keys()]

    def _in_pixels(self, shapes: dict[str, list[Point]]) -> dict[str, list[complex]]:
        return {
            name: [complex(x * self._width, y * self._height) for x, y in points] for name, points in shapes.items()
        }

    def _line_events(self, track: _Track, before: complex, margin: float) -> Iterator[RuleEvent]:
        for name, (start, end) in self._lines.items():
            was, now = (_relative(point, start, end) for point in (before, track.at))
            side = track.sides.setdefault(name, _Side(now.imag > 0))
            if (was.imag > 0) != (now.imag > 0):
                side.within = 0 <= (was + (now - was) * was.imag / (was.imag - now.imag)).real <= 1
            if (now.imag > 0) != side.right and abs(now.imag * (end - start)) > margin:
                side.right = not side.right
                if side.within:
                    yield RuleEvent("cross", name, track.item, direction="in" if side.right else "out")

    def _zone_events(self, track: _Track, seconds: float, margin: float) -> Iterator[RuleEvent]:
        for name, corners in self._zones.items():
            edges = list(zip(corners, [*corners[1:], corners[0]], strict=True))
            if _encloses(edges, track.at):
                if name not in track.visits:
                    yield RuleEvent("enter", name, track.item)
                track.visits[name] = track.visits.get(name, (seconds,))[0], seconds
            elif name in track.visits and min(_distance(track.at, *edge) for edge in edges) > margin:
                yield track.leave(name)


def _relative(point: complex, start: complex, end: complex) -> complex:
    """The point in units of the line's length: real is along the line, imaginary is to its right on the screen."""
    return (point - start) / (end - start)


def _distance(point: complex, start: complex, end: complex) -> float:
    along = min(1, max(0, _relative(point, start, end).real)) if start != end else 0
    return abs(point - start - along * (end - start))


def _encloses(edges: list[tuple[complex, complex]], point: complex) -> bool:
    spanning = [(a, b) for a, b in edges if (a.imag > point.imag) != (b.imag > point.imag)]
    return (
        sum(point.real < (a + (b - a) * (point.imag - a.imag) / (b.imag - a.imag)).real for a, b in spanning) % 2 == 1
    )
