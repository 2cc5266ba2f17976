"""Each channel's state, rate and age, as `framebus status` and `framebus view` show them."""

import statistics
import time
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from natsort import natsorted

from framebus import Frame, Status
from framebus.messages import Message

WINDOW_SECONDS = 3.5  # for rates and ages, and long enough for silence to show
_FORGET_SECONDS = 60.0


@dataclass(frozen=True)
class Line:
    """`state` is `silent` if the status has stopped coming. A replay may have frames and no status."""

    channel: str
    status: Status | None
    state: str
    rate: float
    age: float | None

    @property
    def dozing(self) -> bool:
        """Its results then come with its key frames, so `rate` and `age` say nothing of its health."""
        return bool(self.state == "online" and self.status and self.status.dozing)


class _Arrival(NamedTuple):
    """`at` is by our monotonic clock, and `time` is the frame's own."""

    at: float
    identity: tuple[str, int]
    time: float
    age: float


class ChannelTable:
    def __init__(self) -> None:
        self._statuses: dict[str, tuple[float, Status]] = {}
        self._frames: dict[str, deque[_Arrival]] = {}

    def note(self, message: Message) -> None:
        if isinstance(message, Status):
            self._statuses[message.channel] = time.monotonic(), message
        elif isinstance(message, Frame):
            identity = message.epoch, message.frame
            arrival = _Arrival(time.monotonic(), identity, message.time, time.time() - message.time)
            self._frames.setdefault(message.channel, deque()).append(arrival)

    def lines(self) -> list[Line]:
        now = time.monotonic()
        self._statuses = {name: entry for name, entry in self._statuses.items() if now - entry[0] < _FORGET_SECONDS}
        for frames in self._frames.values():
            while frames and frames[0].at < now - WINDOW_SECONDS:
                frames.popleft()
        self._frames = {name: frames for name, frames in self._frames.items() if frames}
        lines = []
        for name in natsorted(sorted({*self._statuses, *self._frames})):
            heard, status = self._statuses.get(name, (now, None))
            arrivals = list(self._frames.get(name, ()))
            if status and status.dozing is not None:  # what it catches up on when it wakes is no part of its rate
                arrivals = [each for each in arrivals if each.time > arrivals[-1].time - WINDOW_SECONDS]
            ages = {each.identity: each.age for each in arrivals}  # a tracker sends each frame again
            state = "silent" if now - heard >= WINDOW_SECONDS else status.state if status else "online"
            age = statistics.median(ages.values()) if ages else None
            lines.append(Line(name, status, state, len(ages) / WINDOW_SECONDS, age))
        return lines
