"""Each channel's state and counters, which outlive its decoders."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import asdict

from common.errors import ProtocolError
from common.protocol import MAX_CHANNELS, Counters, Heartbeat, SourceState

_FINISHED = ("ended", "failed")
_FINISHED_REPEATS = 60  # a finished channel's status is repeated for a minute
_MAX_REMEMBERED = 4 * MAX_CHANNELS


class NameTaken(ProtocolError):
    """The other decoder may have frozen, in which case the name is about to come free."""


@dataclass(eq=False)
class Channel:
    name: str
    connected: bool = False
    state: SourceState = "starting"
    reason: str = ""
    decoder: str = ""
    analysed: int = 0
    repeats: int = 0
    # `reported` is the present decoder's count. `tally` is the node's own, and that of earlier decoders.
    reported: Counters = field(default_factory=Counters)
    tally: Counters = field(default_factory=Counters)

    def totals(self) -> dict[str, int]:
        return {name: count + getattr(self.reported, name) for name, count in asdict(self.tally).items()}


class Channels:
    def __init__(self, publish: Callable[[Channel], None]) -> None:
        self._publish = publish
        self._channels: dict[str, Channel] = {}

    def __iter__(self) -> Iterator[Channel]:
        return iter(self._channels.values())

    def claim(self, name: str) -> Channel:
        known = self._channels.get(name)
        if known and known.connected:
            raise NameTaken(f"channel {name} already has a decoder: stop that one, or choose another --channel")
        if sum(channel.connected for channel in self) >= MAX_CHANNELS:
            raise ProtocolError(f"the node is at its limit of {MAX_CHANNELS} channels: start another node")
        if known:
            known.tally.reconnects += 1
        elif len(self._channels) >= _MAX_REMEMBERED:
            del self._channels[next(channel.name for channel in self if not channel.connected)]
        channel = self._channels.setdefault(name, Channel(name))
        channel.connected, channel.state, channel.reason, channel.repeats = True, "starting", "", 0
        self._publish(channel)
        return channel

    def update(self, channel: Channel, beat: Heartbeat) -> None:
        before = channel.state, channel.reason, channel.decoder
        channel.state, channel.reason, channel.decoder = after = beat.state, beat.reason, beat.decoder
        channel.reported = beat.counters
        if after != before:
            self._publish(channel)

    def release(self, channel: Channel, reason: str) -> None:
        channel.connected = False
        channel.tally, channel.reported = Counters(**channel.totals()), Counters()
        if channel.state not in _FINISHED:
            channel.state, channel.reason = "offline", reason
            self._publish(channel)

    def repeat(self) -> None:
        """Publish every status again, for those who joined late."""
        for channel in list(self):
            self._publish(channel)
            channel.repeats += not channel.connected
            if channel.state in _FINISHED and channel.repeats >= _FINISHED_REPEATS:
                del self._channels[channel.name]
