"""What the bridge has heard of one channel."""

import math
from collections.abc import Mapping
from enum import IntEnum
from typing import Any

from framebus import Count, Status
from framebus_tools.services.origin import HeardStatus, is_from_replay, origin_of

SILENCE_SECONDS = 3.5
REFRESH_SECONDS = 10.0
_UNCOUNTED_SECONDS = 5.0
_SENT_AT_ONCE = "node", "state", "reason", "warning", "decoder", "frames", "model", "reconnects", "dozing", "removed"

Body = Mapping[str, Any]


class Claim(IntEnum):
    """Of two bridges that know a channel, the one with the higher claim writes its retained values."""

    SILENT = 0
    REMOVED = 1
    HEARD = 2
    ONLINE = 3
    COUNTED = 4


class Channel:
    """A channel may be heard from a node and from its tracker, or from two nodes while its camera moves.

    Attributes:
        status: The status to retain. If only its counters change, it is replaced every `REFRESH_SECONDS`.
        count: The latest count, without `seq`.
        has_no_shapes: Its tracker sends statuses but no counts, so it has no zones or lines.
    """

    def __init__(self) -> None:
        self.status: Status | None = None
        self.count: Body | None = None
        self.snapshot: bytes | None = None
        self.has_no_shapes = False
        self.heard_at = self._frame_at = self._count_at = self._refreshed_at = self._tracker_at = -math.inf
        self._uncounted_since = math.inf
        self._statuses: dict[tuple[str, str], HeardStatus] = {}
        self._former_nodes: set[str] = set()

    @property
    def is_replayed(self) -> bool:
        return bool(self.status and is_from_replay(self.status))

    def note_frame(self, now: float) -> None:
        """A replay may have frames and no status."""
        self._frame_at = now

    def note_count(self, count: Count, now: float) -> None:
        self.count = {key: value for key, value in count.raw.items() if key != "seq"}
        self._count_at, self._uncounted_since, self.has_no_shapes = now, now, False

    def note_status(self, status: Status, now: float) -> None:
        if not status.removed:
            self._former_nodes.discard(origin_of(status))
        elif origin_of(status) in self._former_nodes:
            return
        self.heard_at, self._statuses[status.node, origin_of(status)] = now, HeardStatus(now, status)
        if self._is_from_tracker(status):
            self._note_tracker(now)

    def update(self, now: float) -> None:
        """Chooses `status`. When the channel falls silent, that is the last one heard, which has the final counters."""
        recent = {key: heard for key, heard in self._statuses.items() if now - heard.at < SILENCE_SECONDS}
        if not recent:
            self.status = max(self._statuses.values(), key=lambda r: r.at).status if self._statuses else self.status
        else:
            statuses = [heard.status for heard in recent.values()]
            best = max(statuses, key=lambda s: (not s.removed, s.state == "online", self._is_from_tracker(s), s.node))
            if not best.removed:
                self._former_nodes |= {origin_of(each) for each in statuses if each.removed} - {origin_of(best)}
            has_changed = self.status is None or _urgent_values(best) != _urgent_values(self.status)
            if has_changed or now - self._refreshed_at >= REFRESH_SECONDS:
                self.status, self._refreshed_at = best, now
        self._statuses = recent

    def claim(self, now: float) -> Claim:
        if now - (self.heard_at if self.status else self._frame_at) >= SILENCE_SECONDS:
            return Claim.SILENT
        if self.status and self.status.state != "online":
            return Claim.REMOVED if self.status.removed else Claim.HEARD
        # A tracker that has lost its node goes on sending counts, but no statuses.
        counted = min(self._count_at, self._tracker_at) if self.status else self._count_at
        return Claim.COUNTED if now - counted < SILENCE_SECONDS else Claim.ONLINE

    def _is_from_tracker(self, status: Status) -> bool:
        return "origin" in status.raw or bool(self.count and self.count["node"] == status.node)

    def _note_tracker(self, now: float) -> None:
        """A tracker sends a count every second, unless the channel has no zone and no line."""
        if now - self._tracker_at >= SILENCE_SECONDS:
            self._uncounted_since = now
        self._tracker_at = now
        if now - self._uncounted_since >= _UNCOUNTED_SECONDS:
            self.count, self.has_no_shapes = None, True


def _urgent_values(status: Status) -> list[object]:
    return [status.rejected_edit, *(getattr(status, key) for key in _SENT_AT_ONCE)]
