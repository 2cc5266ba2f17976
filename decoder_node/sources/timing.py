"""A source's own time: when each frame is shown, which ones `--fps` wants, and when `--live` sends them."""

_MAX_CAMERA_STEP = 10.0
_SLACK = 1e-3  # containers round timestamps to as little as a millisecond


class Timeline:
    """Seconds from the first frame. Where timestamps are missing or jump back, it goes on at the frame rate."""

    def __init__(self, interval: float, camera: bool) -> None:
        self._interval = interval
        self._max_step = _MAX_CAMERA_STEP if camera else 1e6  # a recording may well have a long pause
        self._now: float | None = None
        self._anchor: tuple[float, float] | None = None  # the last timestamp, and its time
        self._unstamped = 0.0

    def advance(self, timestamp: float | None) -> float:
        """A frame with no timestamp gets a guess, which the next timestamp corrects."""
        now = 0.0 if self._now is None else self._now + self._interval
        if timestamp is not None:
            if self._anchor and 0 < timestamp - self._anchor[0] < self._max_step + self._unstamped:
                now = self.foresee(timestamp)
            self._anchor = timestamp, now
        self._now, self._unstamped = now, self._unstamped + self._interval if timestamp is None else 0.0
        return int(now * 1e6 + 0.5) / 1e6

    def foresee(self, timestamp: float) -> float:
        return self._anchor[1] + timestamp - self._anchor[0] if self._anchor else 0.0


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

    def will_admit(self, seconds: float, interval: float) -> bool:
        """If frames keep coming at that interval."""
        ahead = seconds + _SLACK - self._due
        return not self._period or (ahead >= 0 and ahead % self._period < interval + _SLACK)


class Pacer:
    """Maps source time to the clock. After a hold-up it starts afresh, and does not rush to catch up."""

    def __init__(self) -> None:
        self._origin = float("-inf")

    def delay(self, seconds: float, now: float) -> float:
        if now - (self._origin + seconds) > 1:
            self._origin = now - seconds
        return self._origin + seconds - now
