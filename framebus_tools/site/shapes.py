"""A camera's zones and lines with their rules, and the polygons that it ignores."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from common.polygons import Point, Polygon
from framebus_tools.settings import TrackerSettings
from framebus_tools.site.document import Value
from framebus_tools.site.keys import known_entries
from infer_node.models.classes import normalised

MAX_POINTS = MAX_SHAPES = 256
MAX_NAME = 100
MAX_SECONDS = 10**7
MAX_WHERE_NAMES, MAX_WHERE_LABELS = 64, 10_000
YES_OR_NO = {"yes": "yes", "true": "yes", "on": "yes", "no": "no", "false": "no", "off": "no"}

T = TypeVar("T")
Where = Mapping[str, frozenset[str]]
"""The labels that count, by the attribute's name. Both are `normalised`."""


@dataclass(frozen=True)
class Line:
    """`classes` are `normalised` labels, or class numbers. With none, every class counts."""

    points: Polygon
    classes: frozenset[str] = frozenset()
    where: Where = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Zone:
    points: Polygon
    classes: frozenset[str] = frozenset()
    min_seconds: float = 0.0
    dwell_seconds: float | None = None
    where: Where = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Shapes:
    """Only the points, for drawing: by name, in fractions of the frame."""

    zones: dict[str, list[Point]] = field(default_factory=dict)
    lines: dict[str, list[Point]] = field(default_factory=dict)


@dataclass(frozen=True)
class Rules:
    """All that decides a camera's tracks and events."""

    zones: dict[str, Zone] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)
    ignore: tuple[Polygon, ...] = ()
    tracker: TrackerSettings = field(default_factory=TrackerSettings)

    @property
    def has_shapes(self) -> bool:
        """With no zone and no line, nothing is counted."""
        return bool(self.zones or self.lines)

    @property
    def shapes(self) -> Shapes:
        zones, lines = ({name: list(each.points) for name, each in kind.items()} for kind in (self.zones, self.lines))
        return Shapes(zones, lines)


def rules_of(camera: Mapping[str, Value]) -> Rules:
    """A camera's zones, lines and `ignore`, with the default tracker options."""
    return Rules(_named(camera.get("zones"), _zone), _named(camera.get("lines"), _line), _ignored(camera.get("ignore")))


def _named(mapping: Value | None, read: Callable[[Value], T]) -> dict[str, T]:
    shapes: dict[str, T] = {}
    if mapping is None:
        return shapes
    with mapping.document.collecting():
        entries = mapping.entries()
        if len(entries) > MAX_SHAPES or not all(0 < len(n) <= MAX_NAME and n.isprintable() for n in entries):
            raise mapping.error(f"may have {MAX_SHAPES} entries, with plain names of up to {MAX_NAME} characters")
        for name, value in entries.items():
            with mapping.document.collecting():
                shapes[name] = read(value)
    return shapes


def _zone(value: Value) -> Zone:
    keys = _keys(value, "classes", "where", "min_seconds", "dwell_seconds")
    least, dwell = (_seconds(keys[key]) if key in keys else None for key in ("min_seconds", "dwell_seconds"))
    points = _points(keys["points"], 3, MAX_POINTS)
    return Zone(points, _labels(keys.get("classes")), least or 0.0, dwell, _where(keys.get("where")))


def _line(value: Value) -> Line:
    entries = value.entries() if value.is_mapping else {}
    if misplaced := entries.keys() & {"min_seconds", "dwell_seconds"}:
        raise entries[min(misplaced)].error("is for a zone, not a line")
    keys = _keys(value, "classes", "where")
    return Line(_points(keys["points"], 2, 2), _labels(keys.get("classes")), _where(keys.get("where")))


def _ignored(value: Value | None) -> tuple[Polygon, ...]:
    if value is not None:
        with value.document.collecting():
            polygons = list(value.entries().values()) if value.is_mapping else value.items()
            if len(polygons) > MAX_SHAPES or any(len(each.items()) == 2 for each in polygons):
                raise value.error(f"must be a list of up to {MAX_SHAPES} polygons: [[[x, y], [x, y], [x, y]]]")
            return tuple(_points(polygon, 3, MAX_POINTS) for polygon in polygons)
    return ()


def _keys(shape: Value, *rules: str) -> dict[str, Value]:
    """A bare list is its points."""
    if not shape.is_mapping:
        return {"points": shape}
    if "points" not in (keys := known_entries(shape, ("points", *rules))):
        raise shape.error("needs `points`")
    return keys


def _labels(value: Value | None) -> frozenset[str]:
    names = (
        normalised(name) for item in (value.items() if value else ()) for name in (item.text(), *item.text().split(","))
    )
    return frozenset(filter(None, names))


def _where(mapping: Value | None) -> Where:
    if mapping is None:
        return {}
    if not mapping.is_mapping or len(entries := mapping.entries()) > MAX_WHERE_NAMES:
        raise mapping.error(f"must be up to {MAX_WHERE_NAMES} attributes with their labels, such as {{color: red}}")
    where = {}
    for name, value in entries.items():
        if value.is_empty or len(value.items()) > MAX_WHERE_LABELS or not (labels := _labels(value)):
            raise value.error(f"needs a label, or a list of up to {MAX_WHERE_LABELS}: {{color: [red, blue]}}")
        if normalised(name) in where:
            raise value.error("is there twice")
        where[normalised(name)] = labels | {YES_OR_NO[label] for label in labels & YES_OR_NO.keys()}
    return where


def _seconds(value: Value) -> float:
    with suppress(ValueError):
        if 0 <= (seconds := float(value.text())) <= MAX_SECONDS:
            return seconds
    raise value.error(f"must be a number of seconds, from 0 to {MAX_SECONDS}")


def _points(shape: Value, fewest: int, most: int) -> Polygon:
    with suppress(ValueError):
        points = [(float(x.text()), float(y.text())) for x, y in (point.items() for point in shape.items()[: most + 1])]
        if fewest <= len(set(points)) <= len(points) <= most and all(0 <= part <= 1 for p in points for part in p):
            return tuple(points)
    count = f"{fewest} to {most}" if most > fewest else fewest
    raise shape.error(f"must be {count} different points [x, y], as fractions of the frame", "a shape" * shape.is_empty)
