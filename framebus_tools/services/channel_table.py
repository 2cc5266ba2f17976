"""Each channel's state, rate and age, as `framebus status` and `framebus view` show them."""

import statistics
import time
from collections import deque
from dataclasses import dataclass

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


class ChannelTable:
    def __init__(self) -> None:
        self._statuses: dict[str, tuple[float, Status]] = {}
        self._frames: dict[str, deque[tuple[float, tuple[str, int], float]]] = {}  # its arrival, identity and age

    def note(self, message: Message) -> None:
        if isinstance(message, Status):
            self._statuses[message.channel] = time.monotonic(), message
        elif isinstance(message, Frame):
            arrival = time.monotonic(), (message.epoch, message.frame), time.time() - message.time
            self._frames.setdefault(message.channel, deque()).append(arrival)

    def lines(self) -> list[Line]:
        now = time.monotonic()
        self._statuses = {name: entry for name, entry in self._statuses.items() if now - entry[0] < _FORGET_SECONDS}
        for frames in self._frames.values():
            while frames and frames[0][0] < now - WINDOW_SECONDS:
                frames.popleft()
        self._frames = {name: frames for name, frames in self._frames.items() if frames}
        lines = []
        for name in natsorted(sorted({*self._statuses, *self._frames})):
            heard, status = self._statuses.get(name, (now, None))
            ages = {frame: age for _, frame, age in self._frames.get(name, ())}  # a tracker sends each frame again
            state = "silent" if now - heard >= WINDOW_SECONDS else status.state if status else "online"
            age = statistics.median(ages.values()) if ages else None
            lines.append(Line(name, status, state, len(ages) / WINDOW_SECONDS, age))
        return lines
