"""How far two sets of results agree."""

from collections.abc import Iterable, Sequence

Objects = Sequence[Sequence[float]]
"""One frame's (class, score, x1, y1, x2, y2), best first."""


def matches(pairs: Iterable[tuple[Objects, Objects]]) -> tuple[int, int, int]:
    """How many boxes are in both, in the first and in the second. A match has the class, and an IoU of 0.5."""
    both = first = second = 0
    for ours, theirs in pairs:
        first, second, free = first + len(ours), second + len(theirs), list(theirs)
        for box in ours:
            overlaps = [iou(box[2:], other[2:]) * (box[0] == other[0]) for other in free]
            if max(overlaps, default=0) >= 0.5:
                both += 1
                del free[overlaps.index(max(overlaps))]
    return both, first, second


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
