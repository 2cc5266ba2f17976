"""One detected object."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Detection:
    """One object. `box` is (x1, y1, x2, y2) in the source frame's pixels. Only a tracker sets `track_id`."""

    box: tuple[float, float, float, float]
    score: float
    class_id: int
    label: str
    track_id: int | None = None
