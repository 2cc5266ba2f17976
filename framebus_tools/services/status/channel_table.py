"""Each channel's state and pace, and their age, as `framebus status` and `framebus view` show them."""

import statistics
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from natsort import natsorted

from framebus import Frame, Status
from framebus.messages import Message
from framebus_tools.services.origin import HeardStatus, is_from_replay

WINDOW_SECONDS = 3.5  # for rates and latencies, and long enough for silence to show
FINISHED = ("ended", "failed")
MAX_PAST_FILES = 256  # an archive may have a channel for each of 100,000 files
FORGET_SECONDS = 24 * 3600.0
_LEAST_PATIENCE, _DOZING_PATIENCE, _FIRST_PATIENCE = 5.0, 15.0, 30.0  # seconds
_MISSED_RESULTS = 2.5  # a channel has stalled after this many of its usual gaps between results
_GAPS_KEPT = 5
_SLOW_SECONDS = 0.9  # between results: the window would hold too few of them for a rate


@dataclass(frozen=True)
class Row:
    """What is known of a channel. A replay may have frames and no status.

    Attributes:
        state: The status's own, or `silent` if the statuses have stopped, or `stalled` if only the results have.
        latency: The seconds that its results take to arrive.
        heard_ago: The seconds since its last status.
        result_ago: The seconds since its last result.
        patience: The age in seconds at which a result or a picture is overdue. It depends on the channel's rate.
    """

    channel: str
    status: Status | None
    state: str
    rate: float = 0.0
    latency: float | None = None
    heard_ago: float | None = None
    result_ago: float | None = None
    patience: float = _FIRST_PATIENCE
    replayed: bool = False
    is_file: bool = False

    @property
    def is_heard(self) -> bool:
        return self.heard_ago is not None and self.heard_ago < WINDOW_SECONDS

    @property
    def dozing(self) -> bool:
        """A dozing channel's results come with its key frames, so `rate` and `latency` say nothing of its health."""
        return bool(self.state == "online" and self.status and self.status.dozing)


class _Arrival(NamedTuple):
    """`at` is by our clock, and `time` is the frame's own."""

    at: float
    epoch: str
    frame: int
    time: float
    latency: float


class _Channel:
    """A channel may be heard from a node and from its tracker, or from two nodes when its camera has moved."""

    def __init__(self, now: float) -> None:
        self._statuses: dict[str, HeardStatus] = {}
        self._arrivals: deque[_Arrival] = deque()
        self._latest: _Arrival | None = None
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._awaited_since, self._replayed, self._is_file = now, False, False

    def note_status(self, status: Status, now: float) -> None:
        self._statuses = {node: each for node, each in self._statuses.items() if now - each.at < WINDOW_SECONDS}
        if not any(earlier.state == "online" for _, earlier in self._statuses.values()):
            self._awaited_since = now
        self._statuses[status.node] = HeardStatus(now, status)

    def note_frame(self, frame: Frame, now: float) -> None:
        self._replayed, self._is_file = frame.replayed, frame.file is not None
        arrival, latest = _Arrival(now, frame.epoch, frame.frame, frame.time, time.time() - frame.time), self._latest
        self._arrivals.append(arrival)
        if not latest or latest.epoch != frame.epoch:
            self._gaps.clear()  # it may have been reopened for another --fps
        elif frame.frame > latest.frame or frame.replayed:
            self._gaps.append(now - latest.at)
        else:
            return  # a tracker's copy
        self._latest, self._awaited_since = arrival, now

    def row(self, name: str, now: float) -> Row:
        heard, status = self._best_status(now)
        latencies, patience = self._recent_latencies(status, now), self._patience(status)
        result_ago = now - self._latest.at if self._latest else None
        if status is None:
            state = "online" if now - heard < patience else "silent"
        elif now - heard >= WINDOW_SECONDS and status.state not in FINISHED:
            state = "silent"
        else:
            state = "stalled" if status.state == "online" and now - self._awaited_since > patience else status.state
        rate, latency = len(latencies) / WINDOW_SECONDS, statistics.median(latencies) if latencies else None
        if state == "online" and self._latest and self._gaps and (gap := statistics.median(self._gaps)) > _SLOW_SECONDS:
            rate, latency = 1 / gap, self._latest.latency
        replayed = is_from_replay(status) if status else self._replayed
        return Row(name, status, state, rate, latency, now - heard, result_ago, patience, replayed, self._is_file)

    def _best_status(self, now: float) -> tuple[float, Status | None]:
        """The status of the node that has the camera now. A tracker's copy may be late, so it only adds warnings."""
        fresh = [each for each in self._statuses.values() if now - each.at < WINDOW_SECONDS]
        if not fresh:
            return max(self._statuses.values(), key=lambda each: each.at, default=(self._awaited_since, None))
        heard, status = max(fresh, key=lambda h: (h.status.state not in FINISHED, "origin" not in h.status.raw, h.at))
        warning = max((each.warning for _, each in fresh), key=len)
        rejected_edit = status.rejected_edit or max(each.rejected_edit for _, each in fresh)
        return heard, replace(status, warning=warning, rejected_edit=rejected_edit)

    def _recent_latencies(self, status: Status | None, now: float) -> list[float]:
        while self._arrivals and self._arrivals[0].at < now - WINDOW_SECONDS:
            self._arrivals.popleft()
        arrivals = list(self._arrivals)
        if status and status.dozing is not None:  # what it catches up on when it wakes is no part of its rate
            arrivals = [each for each in arrivals if each.time > arrivals[-1].time - WINDOW_SECONDS]
        return list({(each.epoch, each.frame): each.latency for each in arrivals}.values())

    def _patience(self, status: Status | None) -> float:
        if not self._gaps:
            return _FIRST_PATIENCE
        least = _DOZING_PATIENCE if status and status.dozing is not None else _LEAST_PATIENCE
        return max(least, _MISSED_RESULTS * statistics.median_low(self._gaps))


class ChannelTable:
    """A channel stays for a day after its last message, so that a dead one is seen. A removed camera does not."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._channels: dict[str, _Channel] = {}

    def note(self, message: Message) -> None:
        if not isinstance(message, Status | Frame):
            return
        now = self._clock()
        channel = self._channels.get(message.channel) or self._channels.setdefault(message.channel, _Channel(now))
        if isinstance(message, Status):
            channel.note_status(message, now)
        else:
            channel.note_frame(message, now)

    def forget(self, name: str) -> None:
        self._channels.pop(name, None)

    def rows(self) -> list[Row]:
        now = self._clock()
        rows = [channel.row(name, now) for name, channel in self._channels.items()]
        unheard = sorted((row for row in rows if not row.is_heard), key=lambda row: row.heard_ago or 0)
        gone = [row for row in unheard if (row.heard_ago or 0) > FORGET_SECONDS or (row.status and row.status.removed)]
        for state in FINISHED:
            gone += [row for row in unheard if row.state == state][MAX_PAST_FILES:]
        for row in gone:
            self.forget(row.channel)
        return natsorted((row for row in rows if row.channel in self._channels), lambda row: row.channel)
