"""A camera's zones and lines."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from framebus_tools.site.document import Value

MAX_POINTS = MAX_SHAPES = 256
MAX_NAME = 100

Point = tuple[float, float]


@dataclass(frozen=True)
class Shapes:
    """By name, in fractions of the frame."""

    zones: dict[str, list[Point]] = field(default_factory=dict)
    lines: dict[str, list[Point]] = field(default_factory=dict)


def shapes_of(camera: Mapping[str, Value]) -> Shapes:
    return Shapes(_named(camera.get("zones"), 3, MAX_POINTS), _named(camera.get("lines"), 2, 2))


def _named(mapping: Value | None, fewest: int, most: int) -> dict[str, list[Point]]:
    shapes: dict[str, list[Point]] = {}
    if mapping is None:
        return shapes
    with mapping.document.collecting():
        entries = mapping.entries()
        if len(entries) > MAX_SHAPES or not all(0 < len(n) <= MAX_NAME and n.isprintable() for n in entries):
            raise mapping.error(f"may have {MAX_SHAPES} entries, with plain names of up to {MAX_NAME} characters")
        for name, value in entries.items():
            with mapping.document.collecting():
                shapes[name] = _points(value, fewest, most)
    return shapes


def _points(shape: Value, fewest: int, most: int) -> list[Point]:
    with suppress(ValueError):
        points = [(float(x.text()), float(y.text())) for x, y in (point.items() for point in shape.items()[: most + 1])]
        if fewest <= len(set(points)) <= len(points) <= most and all(0 <= part <= 1 for p in points for part in p):
            return points
    count = f"{fewest} to {most}" if most > fewest else fewest
    raise shape.error(f"must be {count} different points [x, y], as fractions of the frame", "a shape" * shape.is_empty)
