"""Pauses between attempts."""

import random


class Backoff:
    """Doubles up to a cap. Jitter keeps cameras that failed together from coming back together."""

    def __init__(self, first: float = 0.25, cap: float = 2.0) -> None:
        self._first, self._cap = first, cap
        self.failures = 0

    def next_pause(self) -> float:
        ceiling = min(self._cap, self._first * 2.0 ** min(self.failures, 32))
        self.failures += 1
        return random.uniform(ceiling / 2, ceiling)

    def reset(self) -> None:
        self.failures = 0
