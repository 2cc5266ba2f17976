"""The names of the bridge's MQTT topics, and the payloads that several modules share."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from common.errors import UsageError
from framebus.messages import CHANNEL_PATTERN

ONLINE, OFFLINE, CLEARED = b"online", b"offline", b""
_READ_BACK = ("availability", "status", "count", "bridge")

T = TypeVar("T")


@dataclass(frozen=True)
class Topics:
    prefix: str

    @property
    def availability(self) -> str:
        return f"{self.prefix}/availability"

    @property
    def heartbeat(self) -> str:
        return f"{self.prefix}/heartbeat"

    @property
    def subscriptions(self) -> list[str]:
        return [self.heartbeat, self.availability, self.presence("+"), *(self.of("+", kind) for kind in _READ_BACK)]

    def presence(self, bridge: str) -> str:
        """The topic that shows that one bridge process runs. It cannot be a channel's, whose name has no @."""
        return f"{self.prefix}/@bridge/{bridge}"

    def of(self, channel: str, kind: str) -> str:
        return f"{self.prefix}/{channel}/{kind}"

    def channel_in(self, topic: str) -> str | None:
        channel, _, kind = topic.removeprefix(f"{self.prefix}/").partition("/")
        is_ours = topic == self.of(channel, kind) and kind in _READ_BACK and re.match(CHANNEL_PATTERN, channel)
        return channel if is_ours else None


def decoded(payload: bytes, shape: type[T]) -> T | None:
    """None unless it is JSON of that shape. Any client of the broker may have written it."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(payload, type=shape)
    return None


def is_snapshot(topic: str, payload: bytes) -> bool:
    return bool(payload) and topic.endswith("/snapshot")


def checked_prefix(prefix: str, flag: str) -> str:
    prefix = prefix.rstrip("/")
    if not (0 < len(prefix) <= 200 and prefix.isprintable()) or set("+#$") & set(prefix):
        raise UsageError(f"{flag} must be a plain MQTT topic of up to 200 characters, with no + # or $")
    return prefix


def digest(text: str) -> str:
    """A short hash, so that any text can be part of a topic or an id."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]
