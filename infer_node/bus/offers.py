"""Which camera a spare decoder gets, and whether the node is short of decoders."""

import math
from collections.abc import Iterable

from common.bus.protocol import RETRY_FAILED_SECONDS
from infer_node.bus.channels import Channels

_JOINING_SECONDS = 0.5  # an offer holds, while its decoder joins
_STARVED_SECONDS, _SPARE_SECONDS = 4.0, 1.0  # a spare decoder asks several times a second


class Offers:
    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self._offered: dict[str, float] = {}  # when each camera was last offered, the oldest first
        self._waiting_since: dict[str, float] = {}  # for a decoder
        self._spare_at, self._limit = -math.inf, None if channels.launched else 0

    def set_cameras(self, names: Iterable[str]) -> None:
        offered = {name: self._offered.get(name, -math.inf) for name in names}
        self._offered = dict(sorted(offered.items(), key=lambda item: item[1]))

    def take(self, now: float) -> str | None:
        """The free camera that was offered longest ago, if there is one.

        So two decoders get different cameras, and one that keeps failing blocks no other.
        """
        for name in self._offered:
            if self._is_free(name, now):
                del self._offered[name]
                self._offered[name] = now
                return name
        self._spare_at = now
        return None

    def shortage(self, now: float) -> tuple[frozenset[str], int | None]:
        """The cameras that have long had no decoder, and how many do have one, unless there are spare decoders."""
        waiting = [name for name in self._offered if not self._channels.launched and self._is_free(name, now)]
        self._waiting_since = {name: self._waiting_since.get(name, now) for name in waiting}
        starved = frozenset(name for name, since in self._waiting_since.items() if now - since > _STARVED_SECONDS)
        if starved:
            self._limit = len(self._offered) - len(waiting)
        elif now - self._spare_at < _SPARE_SECONDS:
            self._limit = None
        return starved, self._limit

    def _is_free(self, name: str, now: float) -> bool:
        channel = self._channels[name]
        pause = RETRY_FAILED_SECONDS if channel.state == "failed" else _JOINING_SECONDS
        return not channel.connected and channel.state != "ended" and now - self._offered[name] >= pause
