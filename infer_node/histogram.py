"""A histogram for the metrics. It uses plain lists, because it is updated for every frame."""

from bisect import bisect_left
from collections.abc import Sequence

AGE_BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
FILL_BOUNDS = (0.125, 0.25, 0.5, 0.75, 1.0)


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value
