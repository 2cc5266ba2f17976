"""A source's own time: when each frame is shown, which ones `--fps` wants, and when `--live` sends them."""

_MAX_CAMERA_STEP = 10.0
_SLACK = 1e-3  # containers round timestamps to as little as a millisecond


class Timeline:
    """Seconds from the first frame. Where timestamps are missing or jump back, it goes on at the frame rate."""

    def __init__(self, interval: float, camera: bool) -> None:
        self._interval = interval
        self._max_step = _MAX_CAMERA_STEP if camera else 1e6  # a recording may well have a long pause
        self._stamp: float | None = None
        self._now: float | None = None

    def advance(self, stamp: float | None) -> float:
        step = 0.0 if stamp is None or self._stamp is None else stamp - self._stamp
        step = step if 0 < step < self._max_step else self._interval
        self._stamp, self._now = stamp, 0.0 if self._now is None else self._now + step
        return round(self._now, 6)


class RateLimit:
    def __init__(self, fps: float | None) -> None:
        self._period = 1 / fps if fps else 0.0
        self._due = 0.0

    def admits(self, seconds: float) -> bool:
        if seconds + _SLACK < self._due:
            return False
        on_time = seconds - self._due < self._period
        self._due = (self._due if on_time else seconds) + self._period
        return True


class Pace:
    """Maps source time to the clock. After a hold-up it starts afresh, and does not rush to catch up."""

    def __init__(self) -> None:
        self._origin = float("-inf")

    def delay(self, seconds: float, now: float) -> float:
        if now - (self._origin + seconds) > 1:
            self._origin = now - seconds
        return self._origin + seconds - now
