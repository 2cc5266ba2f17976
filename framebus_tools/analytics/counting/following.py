"""Takes the messages of nodes as they come, or as they were recorded, and decides what they mean for the count.

It knows which node owns a channel, which frames were lost on the way, and when a channel has ended.
"""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from framebus import Frame, Preview, Status
from framebus.messages import Message
from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.counting.owner import Owner
from framebus_tools.analytics.rules import Reason
from framebus_tools.analytics.step import BREAK_SECONDS

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2.0  # frames that were with the model when a camera went offline come after that news


@dataclass
class _Followed:
    owner: Owner = field(default_factory=Owner)
    heard: float = 0.0
    patience: float = BREAK_SECONDS  # the channel ends as offline this long after `heard`


class _Position(NamedTuple):
    node: str
    seq: int
    epoch: str
    frame: int


class Following:
    """`now` is any clock in seconds, which only decides when a silent channel is given up.

    `subscribed` means that messages come from a subscriber, which can also lose a file's first and last frames.
    """

    def __init__(self, counting: Counting, subscribed: bool = False) -> None:
        self._counting, self._subscribed = counting, subscribed
        self._channels: dict[str, _Followed] = {}
        self._positions: dict[str, _Position] = {}
        self._missed: Counter[str] = Counter()

    def take(self, message: Message, now: float = 0.0, source: str | None = None) -> None:
        if isinstance(message, Frame):
            followed = self._channels.get(message.channel) or self._channels.setdefault(message.channel, _Followed())
            self._count(followed, followed.owner.admit(message), now, source)
        elif isinstance(message, Preview) and self.is_from_owner(message):
            self._counting.take_preview(message)
        elif isinstance(message, Status) and self.is_from_owner(message):
            self._take_status(message, now)

    def is_from_owner(self, message: Message) -> bool:
        """True for any node while the channel is not being counted."""
        channel = message.channel
        return self._counting.last_frame(channel) is None or self._channels[channel].owner.node == message.node

    def warning(self, channel: str) -> str:
        return self._channels[channel].owner.warning if channel in self._channels else ""

    def tick(self, now: float) -> None:
        """Call it about every second."""
        for channel, followed in list(self._channels.items()):
            if now - followed.heard > followed.owner.patience:
                self._count(followed, followed.owner.hand_over(), now)
            if now - followed.heard > followed.patience:
                self.end(channel, "offline")
        self._log_missed()

    def end(self, channel: str, reason: Reason) -> None:
        if followed := self._channels.pop(channel, None):
            self._count(followed, followed.owner.hand_over(), 0.0)
            self._counting.end(channel, reason)

    def finish(self, reason: Reason) -> None:
        for channel in list(self._channels):
            self.end(channel, reason)
        self._counting.finish(reason)
        self._log_missed()

    def _count(self, followed: _Followed, frames: list[Frame], now: float, source: str | None = None) -> None:
        for frame in frames:
            never_lost = frame.file is not None and not self._subscribed
            followed.heard, followed.patience = now, math.inf if never_lost else BREAK_SECONDS
            self._missed[frame.channel] += (missed := self._missed_before(frame))
            self._positions[frame.channel] = _Position(frame.node, frame.seq, frame.epoch, frame.frame)
            self._counting.take(frame, missed, source)

    def _take_status(self, status: Status, now: float) -> None:
        if (last := self._counting.last_frame(status.channel)) is None:
            return
        followed = self._channels[status.channel]
        followed.owner.dozes = bool(status.dozing)
        if status.state in ("ended", "failed"):
            is_nodes_own = self._subscribed and not status.replayed and "untracked" not in last.raw
            missed = max(0, status.analysed - self._positions[status.channel].seq - 1) if is_nodes_own else 0
            self._missed[status.channel] += missed
            is_over = status.state == "ended" or last.file is not None
            self._counting.end(status.channel, "ended" if is_over else "offline", missed)
            followed.owner.leave()
            self._count(followed, followed.owner.hand_over(), now)
        elif status.state != "online":
            followed.owner.leave()
            if last.file is None and followed.patience > _GRACE_SECONDS:  # a file goes on where it was
                followed.heard, followed.patience = now, _GRACE_SECONDS
        elif last.file is not None:
            followed.heard = now
        else:
            followed.patience = BREAK_SECONDS

    def _missed_before(self, frame: Frame) -> int:
        """The frames lost before this one: by `seq`, capped by frame numbers, since `run` leaves out repeats."""
        last = self._positions.get(frame.channel)
        if last and last.node == frame.node:
            unheard = frame.seq - last.seq - 1
        elif self._subscribed and (frame.replayed or frame.file is not None or (last and last.epoch == frame.epoch)):
            unheard = frame.seq  # all that this node sent before; a camera that is new to us was only not watched
        else:
            return 0
        if unheard <= 0:
            return 0
        before = last.frame if last and last.epoch == frame.epoch else self._counting.last_stored(frame)
        if before is None:
            return unheard if last and last.node == frame.node else min(unheard, frame.frame)
        return max(0, min(unheard, frame.frame - before - 1))

    def _log_missed(self) -> None:
        for channel, frames in (+self._missed).items():
            log.warning("channel %s: counts may be too low: missed %d frames", channel, frames)
        self._missed.clear()
