"""Puts a channel's previews together with their boxes, so that the page never draws boxes on another frame."""

from dataclasses import dataclass
from typing import NamedTuple

from framebus import Frame, Preview
from framebus_tools.analytics.tracked_frames import is_tracked

TRACKER_SECONDS = 0.5  # how long a picture waits for its track ids
_KEPT_SECONDS = 2.0


class Pair(NamedTuple):
    """`at` is when the first of the two came."""

    at: float
    preview: Preview
    frame: Frame


@dataclass
class _Parts:
    at: float
    preview: Preview | None = None
    frame: Frame | None = None
    taken: Frame | None = None


class Pairing:
    """The preview comes from the node, and the boxes with ids from its tracker, which may be late or dead."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, int], _Parts] = {}
        self._awaits_tracker = False
        self._taken_at = float("-inf")

    def note(self, message: Preview | Frame, now: float) -> None:
        key = message.epoch, message.frame
        if isinstance(message, Frame) and is_tracked(message):
            self._awaits_tracker = key in self._parts and now - self._parts[key].at < TRACKER_SECONDS
        parts = self._parts.setdefault(key, _Parts(now))
        if isinstance(message, Preview):
            parts.preview = message
        elif parts.frame is None or is_tracked(message):
            parts.frame = message

    def take(self, now: float) -> Pair | None:
        """The newest pair, if it has not been taken yet."""
        pair = None
        for parts in reversed(self._parts.values()):
            if parts.at < self._taken_at or (parts.frame and parts.frame is parts.taken):
                break
            has_waited = not self._awaits_tracker or now - parts.at >= TRACKER_SECONDS
            if parts.preview and parts.frame and (has_waited or is_tracked(parts.frame)):
                pair, parts.taken, self._taken_at = Pair(parts.at, parts.preview, parts.frame), parts.frame, parts.at
                break
        self._parts = {key: parts for key, parts in self._parts.items() if now - parts.at < _KEPT_SECONDS}
        return pair
