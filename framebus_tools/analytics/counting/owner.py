"""Chooses the one node whose frames count for a channel. Like the tracker, it goes by the frames' own times."""

import logging
from typing import NamedTuple

from framebus import Frame

log = logging.getLogger(__name__)

_PATIENCE_SECONDS, _PATIENCE_FRAMES = 2.0, 3
_DOZE_PATIENCE_SECONDS = 20.0  # longer than the time between key frames
_MOST_HELD = 250


class _Rival(NamedTuple):
    node: str
    heard_at: float  # by the times of the owner's frames


class Owner:
    """Another node's frames are held until it is clear whether the camera has moved, or two nodes have its name."""

    def __init__(self) -> None:
        self.dozes = False  # the owner's status says so, and its frames may then be far apart
        self._last: Frame | None = None  # the owner's latest frame
        self._former: Frame | None = None  # the previous owner's last frame
        self._interval = 0.0  # the seconds between the owner's frames
        self._has_left = False
        self._held: list[Frame] = []  # one other node's frames since the owner's latest
        self._rival: _Rival | None = None  # a node that sends the channel while the owner does too

    @property
    def node(self) -> str | None:
        return self._last.node if self._last else None

    @property
    def patience(self) -> float:
        """How many seconds with no frame show that the owner has gone."""
        return max(_DOZE_PATIENCE_SECONDS if self.dozes else _PATIENCE_SECONDS, _PATIENCE_FRAMES * self._interval)

    @property
    def warning(self) -> str:
        if not self._rival:
            return ""
        return f"nodes {self.node} and {self._rival.node} both have this channel: only the first counts"

    def admit(self, frame: Frame) -> list[Frame]:
        """Returns the frames that count now: this one, none, or all that were held."""
        last = self._last
        if last is None or frame.node == last.node:
            self._note_rival(frame)
            self._interval = max(0.0, frame.time - last.time) if last and last.epoch == frame.epoch else 0.0
            self._last, self._has_left = frame, False
            return [frame]
        if frame.term is not None and last.term is not None and frame.term != last.term:  # a cluster has decided
            self._held = [frame] if frame.term > last.term or frame.replayed else []
            return self.hand_over()
        if self._held and self._held[0].node != frame.node:
            self._held.clear()
        if self._former and (self._former.node, self._former.epoch) == (frame.node, frame.epoch):  # it was only slow
            self._interval, self._former = max(self._interval, frame.time - self._former.time), None
        self._held.append(frame)
        waited = frame.time - min(last.time, self._held[0].time)
        if self._has_left or frame.epoch == last.epoch or waited > self.patience or len(self._held) >= _MOST_HELD:
            return self.hand_over()
        return []

    def leave(self) -> None:
        """The owner has said that it no longer has the camera."""
        self._has_left, self.dozes = True, False

    def hand_over(self) -> list[Frame]:
        """Returns the frames that were held. Their node is the owner from now on."""
        held, self._held = self._held, []
        if held:
            self._former, self._last, self._has_left, self._rival = self._last, held[-1], False, None
        return held

    def _note_rival(self, frame: Frame) -> None:
        if self._held:
            was_known, self._rival, self._held = self._rival, _Rival(self._held[0].node, frame.time), []
            if not was_known:
                log.warning("channel %s: %s", frame.channel, self.warning)
        elif self._rival and frame.time - self._rival.heard_at > 5 * self.patience:
            self._rival = None
