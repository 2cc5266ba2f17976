"""The clock for watchdogs. It stands still while the process is suspended."""

import threading
import time

MAX_STEP_SECONDS = 0.5


class RunningClock:
    """Read it several times a second. A longer gap means that the reader was not running, and counts as one step."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read_at, self._seconds = time.monotonic(), 0.0

    def __call__(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            self._seconds += min(self._read_at - before, MAX_STEP_SECONDS)
            return self._seconds


running_time = RunningClock()
