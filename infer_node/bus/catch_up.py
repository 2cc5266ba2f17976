"""Finds the first frame that a newly opened camera gives in real time.

Those before it were buffered while the stream was probed, or come from the server's cache, so they are older than
their `time`. In a cluster the camera's former host has seen them, and a crossing in them would count twice.
"""

from collections import deque

from common.bus.protocol import Ready

_STEADY_SECONDS, _STEADY_PACE = 0.3, 0.9
_MOST_SECONDS = 5.0  # a camera's clock may run fast


class CatchUp:
    def __init__(self) -> None:
        self._epoch, self._started = "", 0.0
        self._recent: deque[tuple[float, float]] = deque()  # each frame's `pts` and `time`

    def is_over(self, ready: Ready) -> bool:
        """Call it for each frame, until it is."""
        if ready.file is not None or ready.pts is None:
            return True
        if ready.epoch != self._epoch:
            self._epoch, self._started, self._recent = ready.epoch, ready.time, deque()
        self._recent.append((ready.pts, ready.time))
        while len(self._recent) > 1 and ready.pts - self._recent[1][0] >= _STEADY_SECONDS:
            self._recent.popleft()
        pts, time = self._recent[0]
        is_steady = ready.pts - pts >= _STEADY_SECONDS and ready.time - time >= _STEADY_PACE * (ready.pts - pts)
        return is_steady or ready.time - self._started > _MOST_SECONDS
