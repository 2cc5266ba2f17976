"""Frame timing: each frame's `pts`, which frames `--fps` keeps, and when `--live` sends them."""

_MAX_CAMERA_STEP = 10.0
_TOLERANCE = 1e-3  # containers round timestamps to as little as a millisecond


class Timeline:
    """Seconds from the first frame. Where timestamps are missing or jump back, it goes on at the frame rate."""

    def __init__(self, interval: float, camera: bool) -> None:
        self._interval = interval
        self._max_step = _MAX_CAMERA_STEP if camera else 1e6  # a recording may well have a long pause
        self._now: float | None = None
        self._anchor: tuple[float, float] | None = None  # the last timestamp, and its time
        self._unstamped = 0.0

    def advance(self, timestamp: float | None) -> float:
        """Returns the next frame's time. With no timestamp it is an estimate, which the next timestamp corrects."""
        now = 0.0 if self._now is None else self._now + self._interval
        if timestamp is not None:
            if self._anchor and 0 < timestamp - self._anchor[0] < self._max_step + self._unstamped:
                now = self.predict(timestamp)
            self._anchor = timestamp, now
        self._now, self._unstamped = now, self._unstamped + self._interval if timestamp is None else 0.0
        return int(now * 1e6 + 0.5) / 1e6

    def predict(self, timestamp: float) -> float:
        return self._anchor[1] + timestamp - self._anchor[0] if self._anchor else 0.0


class RateLimit:
    def __init__(self, fps: float | None) -> None:
        self._period = 1 / fps if fps else 0.0
        self._due = 0.0

    def admits(self, seconds: float) -> bool:
        if seconds + _TOLERANCE < self._due:
            return False
        on_time = seconds - self._due < self._period
        self._due = (self._due if on_time else seconds) + self._period
        return True

    def will_admit(self, seconds: float, interval: float) -> bool:
        """Predicts whether the frame at `seconds` will be admitted, if frames keep coming at `interval`."""
        ahead = seconds + _TOLERANCE - self._due
        return not self._period or (ahead >= 0 and ahead % self._period < interval + _TOLERANCE)


class Pacer:
    """Maps source time to the clock. After a stall of over 1 s it resets, instead of catching up."""

    def __init__(self) -> None:
        self._origin = float("-inf")

    def delay(self, seconds: float, now: float) -> float:
        if now - (self._origin + seconds) > 1:
            self._origin = now - seconds
        return self._origin + seconds - now
