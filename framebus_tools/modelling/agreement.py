"""How far two sets of results agree."""

from collections.abc import Iterable, Sequence

from infer_node.models.detections import Detections


def matches(pairs: Iterable[tuple[Detections, Detections]]) -> tuple[int, int, int]:
    """How many boxes are in both, in the first and in the second. A match has the class, and an IoU of 0.5."""
    both = first = second = 0
    for ours, theirs in pairs:
        first, second, free = first + len(ours), second + len(theirs), _labelled(theirs)
        for class_id, box in _labelled(ours):
            overlaps = [iou(box, other) * (class_id == other_id) for other_id, other in free]
            if max(overlaps, default=0) >= 0.5:
                both += 1
                del free[overlaps.index(max(overlaps))]
    return both, first, second


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)


def _labelled(found: Detections) -> list[tuple[int, list[float]]]:
    return list(zip(found.class_ids.tolist(), found.boxes.tolist(), strict=True))
