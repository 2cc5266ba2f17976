"""Finds the first frame that a newly opened camera gives in real time.

Those before it were buffered while the stream was probed, or come from the server's cache, so they are older than
their `time`. In a cluster the camera's former host has seen them, and a crossing in them would count twice.
"""

import math

from common.bus.protocol import Ready

_STEADY_SECONDS, _STEADY_PACE = 0.3, 0.9
_LONGEST_STALL_SECONDS = 0.9
_MOST_SECONDS = 5.0  # a camera's clock may run fast, or its connections may be short


class CatchUp:
    """It takes two steady stretches in a row, since one stall of the decoder looks like one."""

    def __init__(self) -> None:
        self._epoch, self._started = "", math.inf
        self._mark, self._was_steady = (0.0, 0.0), False  # the `pts` and `time` at which this stretch began

    def is_over(self, ready: Ready) -> bool:
        """Call it for each frame, until it is."""
        if ready.file is not None or ready.pts is None:
            return True
        self._started = min(self._started, ready.time)
        if ready.epoch != self._epoch:
            self._epoch, self._mark, self._was_steady = ready.epoch, (ready.pts, ready.time), False
        if (length := ready.pts - self._mark[0]) >= _STEADY_SECONDS:
            is_steady = ready.time - self._mark[1] >= _STEADY_PACE * length
            if is_steady and (self._was_steady or length > _LONGEST_STALL_SECONDS):
                return True
            self._mark, self._was_steady = (ready.pts, ready.time), is_steady
        return ready.time - self._started > _MOST_SECONDS
