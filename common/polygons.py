"""Where an object stands, and whether that is in a polygon. Points are in fractions of the frame."""

from collections.abc import Sequence

Point = tuple[float, float]
Polygon = tuple[Point, ...]

_OFF_THE_EDGE = 0.5  # pixels, so that a box at the frame's lower edge is in a polygon that reaches it


def foot(box: Sequence[float], width: int, height: int) -> Point:
    """The middle of the box's lower edge."""
    return (box[0] + box[2]) / 2 / width, min(box[3], height - _OFF_THE_EDGE) / height


def encloses(polygon: Polygon, point: Point) -> bool:
    (x, y), (x1, y1), inside = point, polygon[-1], False
    for x2, y2 in polygon:
        if (y1 > y) != (y2 > y) and x < x1 + (x2 - x1) * (y - y1) / (y2 - y1):
            inside = not inside
        x1, y1 = x2, y2
    return inside


def stands_in(polygons: Sequence[Polygon], box: Sequence[float], width: int, height: int) -> bool:
    point = foot(box, width, height)
    return any(encloses(polygon, point) for polygon in polygons)
