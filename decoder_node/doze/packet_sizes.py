"""Tells from the sizes of packets, without decoding them, that something has begun to move."""

import math
from collections import deque

_WINDOW = 5  # packets, so that no single one decides
_HISTORY = 1000
_FACTOR = 1.5
_SHARE_OF_KEY_FRAME = 0.02  # a still picture's packets are so small that the least thing doubles them


class PacketSizes:
    """Takes the packets between key frames. At a constant bit rate their sizes never jump."""

    def __init__(self) -> None:
        self._window: deque[int] = deque(maxlen=_WINDOW)
        self._sums: deque[tuple[float, int]] = deque(maxlen=_HISTORY)
        self._limit = math.inf

    def note(self, size: int, seconds: float) -> None:
        self._window.append(size)
        self._sums.append((seconds, sum(self._window)))

    def calibrate(self, still_since: float, key_frame_size: int) -> None:
        """Sets the limit for a jump, from the packets since the picture became still."""
        usual = max((total for seconds, total in self._sums if seconds > still_since), default=math.inf)
        self._limit = _FACTOR * usual + _SHARE_OF_KEY_FRAME * key_frame_size

    @property
    def jumped(self) -> bool:
        return sum(self._window) > self._limit
