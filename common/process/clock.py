"""The clock for watchdogs. It stands still while the process is suspended."""

import threading
import time

MAX_STEP_SECONDS = 0.5


class RunningClock:
    """Must be read several times a second. A longer gap is taken for a suspension, and counts as one step."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._read_at, self._seconds = time.monotonic(), 0.0

    def __call__(self) -> float:
        with self._lock:
            before, self._read_at = self._read_at, time.monotonic()
            self._seconds += min(self._read_at - before, MAX_STEP_SECONDS)
            return self._seconds


running_time = RunningClock()


class Stopwatch:
    """How long one thread has been inside a `with` block, in running time, for another thread to read."""

    _since: float | None = None

    @property
    def seconds(self) -> float:
        since = self._since
        return 0.0 if since is None else running_time() - since

    def __enter__(self) -> None:
        self._since = running_time()

    def __exit__(self, *_: object) -> None:
        self._since = None
