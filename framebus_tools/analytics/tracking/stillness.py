"""Tells whether a tracked object stands still, also while something that passes hides a part of it."""

import math
from collections.abc import Sequence

Box = Sequence[float]

STILL_SECONDS = 3.0
_RADIUS = 0.15  # of its size
_SAME_SIDE = 1.15  # the ratio of two lengths
_IN_PLACE = 0.75  # of the smaller box
_AWAY_SECONDS = 1.0


class Stillness:
    """`home` is its whole box, once it has stayed in one place for `STILL_SECONDS`.

    Attributes:
        is_still: It has a home, and was last seen there.
        is_obscured: That box had only one side of the usual length, so it says nothing of where the object is.
    """

    __slots__ = ("_place", "_since", "home", "is_obscured", "is_still")

    def __init__(self, box: Box, seconds: float) -> None:
        self._place, self._since = box, seconds
        self.home: Box | None = None
        self.is_still = self.is_obscured = False

    def note(self, box: Box, seconds: float) -> None:
        if self.home is None:
            if abs(centre(box) - centre(self._place)) > _RADIUS * size(box):
                self._place, self._since = box, seconds
            elif seconds - self._since >= STILL_SECONDS:
                self.home, self._since, self.is_still = box, seconds, True
            return
        same_sides = sum(_is_same(box[i + 2] - box[i], self.home[i + 2] - self.home[i]) for i in (0, 1))
        self.is_still = _overlap(box, self.home) >= _IN_PLACE
        self.is_obscured = self.is_still and same_sides == 1
        if self.is_still and same_sides:  # with neither, it may be coming nearer or going away
            self._since = seconds
        elif seconds - self._since > _AWAY_SECONDS:
            self._place, self._since, self.home, self.is_still = box, seconds, None, False


def centre(box: Box) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def size(box: Box) -> float:
    return math.sqrt(abs((box[2] - box[0]) * (box[3] - box[1])))


def _is_same(one: float, other: float) -> bool:
    return max(one, other) <= _SAME_SIDE * min(one, other)


def _overlap(one: Box, other: Box) -> float:
    width, height = (max(0, min(one[i + 2], other[i + 2]) - max(one[i], other[i])) for i in (0, 1))
    return width * height / max(1, min(size(one), size(other)) ** 2)
