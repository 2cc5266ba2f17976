"""Frame timing: each frame's `pts`, which frames `--fps` keeps, and when `--live` sends them."""

import math
from collections import deque
from itertools import pairwise

MAX_STEP = 10.0  # FFmpeg's own command takes a longer one for a jump of the clock, if the format allows those
_MAX_SETBACK = 0.1  # and a longer one backwards for a restart
_MAX_REORDERING = 4  # frames, for a camera that stamps its B-frames in the order of decoding
_TOLERANCE = 1e-3  # containers round timestamps to as little as a millisecond
_MAX_UNSTAMPED = 5
_WINDOW_SECONDS, _WINDOWS, _MAX_DRIFT = 1.0, 4, 0.08


class Timeline:
    """Seconds from the first frame. Where timestamps are missing or jump, it goes on at the frame rate."""

    by_arrival = False
    arrival = 0.0  # of the next frame's packet, from a camera
    _keeps_estimates = True  # so that time never goes back

    def __init__(self, interval: float, may_jump: bool) -> None:
        self.interval = interval
        self._max_step = MAX_STEP if may_jump else 1e6  # otherwise it is a pause in the recording
        self._now: float | None = None
        self._anchor: tuple[float, float] | None = None  # the last timestamp, and its time
        self._unstamped = 0.0
        self._max_setback = _MAX_SETBACK
        self._estimate = -math.inf  # the last time, if it may be ahead of the timestamps
        self._step = math.inf  # between the last two timestamps

    def advance(self, timestamp: float | None) -> float:
        """Returns the next frame's time. With no timestamp it is an estimate, which the next timestamp corrects.

        A timestamp that repeats the last, or is a little before it, also gives an estimate.
        """
        known = None if timestamp is None else self.predict(timestamp)
        late = timestamp is not None and self._anchor and 0 <= self._anchor[0] - timestamp <= self._max_setback
        now = 0.0 if self._now is None else self._now + min(self.interval, self._step if late else math.inf)
        if known is not None:
            now = max(known, self._estimate + _TOLERANCE)
            self._step = max(known - self._anchor[1], _TOLERANCE) if self._anchor else math.inf
        if timestamp is not None and (known is not None or not late):
            self._anchor = timestamp, now if known is None else known
        guessed = late or (self._keeps_estimates if timestamp is None else known is not None and known < now)
        self._estimate = now if guessed else -math.inf
        self._now, self._unstamped = now, self._unstamped + self.interval if timestamp is None else 0.0
        return int(now * 1e6 + 0.5) / 1e6

    def predict(self, timestamp: float) -> float | None:
        """The time of a frame that is still to come, unless the timestamps jump before it."""
        if self._anchor and 0 < (step := timestamp - self._anchor[0]) < self._longest_step():
            return self._anchor[1] + step
        return None

    def closed_gap(self, timestamp: float | None) -> float:
        """By how much the next frame's timestamp jumps ahead, if that is too far for a pause. Otherwise 0."""
        step = timestamp - self._anchor[0] if self._anchor and timestamp is not None else 0.0
        return step if step >= self._longest_step() else 0.0

    def _longest_step(self) -> float:
        return self._max_step + self.interval + self._unstamped


class CameraTimeline(Timeline):
    """Goes by arrival time while a camera's timestamps are missing, stand still, or do not keep pace with the clock."""

    _keeps_estimates = False  # of frames that `--key-frames-only` skips, at a rate that may be far off

    def __init__(self, interval: float, stamped: bool) -> None:
        super().__init__(interval, may_jump=True)
        self.by_arrival = self._unusable = not stamped
        self._max_setback = max(_MAX_SETBACK, _MAX_REORDERING * interval)
        self._drift = _Drift(interval)
        self._advanced_at = 0.0
        self._origin: float | None = None
        self._last_stamp: float | None = None
        self._repeats = 0

    def note_packet(self, timestamp: float | None, arrival: float, waited: float) -> None:
        """`timestamp` is for decoding, not for display. `waited` is how long the read took."""
        self.arrival = arrival
        self._repeats = self._repeats + 1 if timestamp in (None, self._last_stamp) else 0
        self._last_stamp = timestamp
        self._unusable |= self._repeats >= _MAX_UNSTAMPED
        self._drift.note(timestamp, arrival, waited)
        if self.by_arrival != (by_arrival := self._unusable or self._drift.is_drifting):
            self.by_arrival, self._anchor = by_arrival, None
            if self._now is not None:  # what slow timestamps have lost while they were on trial is made up
                self._origin = self._advanced_at - self._now - max(0.0, self._drift.seconds)

    def advance(self, timestamp: float | None) -> float:
        if self.by_arrival:
            self._origin = self.arrival if self._origin is None else self._origin
            timestamp = self.arrival  # which makes it ask `predict`
        now = super().advance(timestamp)
        self._advanced_at = self.arrival
        return now

    def predict(self, timestamp: float) -> float | None:
        if not self.by_arrival:
            return super().predict(timestamp)
        if self._now is None or self._origin is None:
            return None
        return max(self.arrival - self._origin, self._now + _TOLERANCE)

    def _longest_step(self) -> float:
        return super()._longest_step() + self.arrival - self._advanced_at


class _Drift:
    """How far the timestamps fall behind the clock. A network only ever delays, so each window's least lag counts."""

    def __init__(self, interval: float) -> None:
        self.is_drifting, self._lag = False, 0.0
        self._stamps = Timeline(interval, may_jump=True)
        self._lags: deque[tuple[float, float]] = deque(maxlen=_WINDOWS)  # each with its arrival time
        self._least, self._began, self._waited = (math.inf, 0.0), math.inf, 0.0

    @property
    def seconds(self) -> float:
        return self._lag - self._lags[0][0] if self._lags else 0.0

    def note(self, timestamp: float | None, arrival: float, waited: float) -> None:
        self._lag = arrival - self._stamps.advance(timestamp)
        self._least = min(self._least, (self._lag, arrival))
        self._began, self._waited = min(self._began, arrival), self._waited + waited
        if (length := arrival - self._began) < _WINDOW_SECONDS:
            return
        self._lags.append(self._least)
        if self._waited < length / 2:  # the lag may be our own
            self._lags.clear()
        self._least, self._began, self._waited = (math.inf, 0.0), arrival, 0.0
        if len(self._lags) == _WINDOWS:
            rates = [(b[0] - a[0]) / max(b[1] - a[1], _WINDOW_SECONDS) for a, b in pairwise(self._lags)]
            if min(rates) > _MAX_DRIFT or max(rates) < -_MAX_DRIFT:
                self.is_drifting = True
            elif max(map(abs, rates)) < _MAX_DRIFT / 2:
                self.is_drifting = False


class RateLimit:
    def __init__(self, fps: float | None) -> None:
        self._period = 1 / fps if fps else 0.0
        self._due, self._owed = 0.0, False

    def admits(self, seconds: float, jitters: bool = False) -> bool:
        """Whether `--fps` keeps this frame. With `jitters`, for arrival times, it may be a little early."""
        owed, self._owed = self._owed, False
        return self._is_due(seconds, jitters) or owed

    def pass_over(self, seconds: float, jitters: bool = False) -> bool:
        """Whether an undecoded frame was due. If so the next is admitted, and the later ones keep their turns."""
        due = self._is_due(seconds, jitters)
        self._owed |= due
        return due

    def will_admit(self, seconds: float, interval: float, jitters: bool = False) -> bool:
        """Predicts whether the frame at `seconds` will be admitted, if frames keep coming at `interval`."""
        ahead = seconds + self._slack(jitters) - self._due
        return not self._period or (ahead >= 0 and ahead % self._period < interval + _TOLERANCE)

    def _is_due(self, seconds: float, jitters: bool) -> bool:
        if self._period and seconds + self._slack(jitters) < self._due:
            return False
        on_time = seconds - self._due < self._period
        self._due = (self._due if on_time else seconds) + self._period
        return True

    def _slack(self, jitters: bool) -> float:
        return _TOLERANCE + jitters * min(self._period / 2, 0.1)


class Pacer:
    """Maps source time to the clock. After a stall of over 1 s it resets, instead of catching up."""

    def __init__(self) -> None:
        self._origin = float("-inf")

    def delay(self, seconds: float, now: float) -> float:
        if now - (self._origin + seconds) > 1:
            self._origin = now - seconds
        return self._origin + seconds - now
