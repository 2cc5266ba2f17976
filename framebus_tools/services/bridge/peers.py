"""The other bridges that share the broker and the prefix, known by their heartbeats."""

from collections.abc import Mapping

import msgspec

BEAT_SECONDS = 2.0
_PATIENCE_BEATS = 6  # longer than a bridge takes to find a broker that has restarted


class Heartbeat(msgspec.Struct):
    bridge: str
    claims: Mapping[str, int]


class Peers:
    """Time is counted in our own confirmed heartbeats, so that no peer counts as dead while the broker stalls."""

    def __init__(self, bridge: str) -> None:
        self._bridge, self._beats = bridge, 0
        self._heartbeats: dict[str, Heartbeat] = {}
        self._last_seen: dict[str, int] = {}

    def note_own_beat(self) -> None:
        self._beats += 1
        self._last_seen = {key: at for key, at in self._last_seen.items() if self._beats - at < _PATIENCE_BEATS}
        self._heartbeats = {key: each for key, each in self._heartbeats.items() if self.is_active(key)}

    def note_heartbeat(self, heartbeat: Heartbeat) -> None:
        if heartbeat.bridge != self._bridge:
            self._heartbeats[heartbeat.bridge] = heartbeat
            self.note_activity(heartbeat.bridge)

    def note_activity(self, key: str) -> None:
        """`key` is another bridge's id, or a topic that someone else has written."""
        self._last_seen[key] = self._beats

    def is_active(self, key: str) -> bool:
        return key in self._last_seen

    def best_claim(self, channel: str) -> int:
        return max((each.claims.get(channel, 0) for each in self._heartbeats.values()), default=0)

    def outrank(self, channel: str, claim: int) -> bool:
        """Whether another bridge has a better claim. The ids break a tie."""
        return any(
            (each.claims[channel], each.bridge) > (claim, self._bridge)
            for each in self._heartbeats.values()
            if channel in each.claims
        )
