"""Each channel's state and counters, which outlive its decoders."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import asdict

from common.bus.protocol import MAX_CHANNELS, Counters, Heartbeat, SourceState
from common.errors import ProtocolError
from infer_node.histogram import AGE_BOUNDS, Histogram
from infer_node.stage.stage import Analysis
from infer_node.timings import Timings

_FINISHED = ("ended", "failed")
_FINISHED_REPEATS = 60  # a finished channel's status is repeated for a minute
_MAX_REMEMBERED = 4 * MAX_CHANNELS

State = SourceState | Literal["unassigned"]


class TemporaryRefusal(ProtocolError):
    """A refusal whose cause may soon pass."""


@dataclass(eq=False)
class Channel:
    name: str
    connected: bool = False
    configured: bool = False
    removed: bool = False
    watched: bool = False
    live: bool = True
    dozing: bool | None = None
    state: State = "unassigned"
    reason: str = ""
    decoder: str = ""
    model: str = ""
    memory: str = ""
    model_warning: str = ""
    decoder_warning: str = ""
    joins: int = 0
    repeats: int = 0
    analysed: int = 0
    reused: int = 0
    replaced: int = 0
    abandoned: int = 0
    unanswered: int | None = None  # crops; None until it has had a secondary model
    lacks_views: bool = False  # its decoder is too old, and the log has said so
    ages: Histogram = field(default_factory=lambda: Histogram(AGE_BOUNDS))
    timings: Timings = field(default_factory=Timings)
    load: Mapping[str, Any] | None = None  # the whole node's
    # At the present decoder's last heartbeat. One of an earlier release reports no CPU time.
    cpu_seconds: float | None = None
    main_thread_seconds: float = 0.0
    offered: int = 0
    # The present decoder's counts; and the node's own, with those of earlier decoders.
    reported: Counters = field(default_factory=Counters)
    tally: Counters = field(default_factory=Counters)

    def use(self, analysis: Analysis) -> None:
        self.model, self.memory = analysis.stage.network.name, analysis.stage.importer.memory.kind
        self.model_warning = "; ".join(stage.warning for stage in analysis.stages if stage.warning)
        if analysis.secondary:
            self.unanswered = self.unanswered or 0

    @property
    def warning(self) -> str:
        return "; ".join(filter(None, (self.model_warning, self.decoder_warning)))

    @property
    def reports_cpu(self) -> bool:
        return self.cpu_seconds is not None

    def note_cpu(self, heartbeat: Heartbeat) -> float:
        """Returns the decoder's CPU time since its last heartbeat. Opening a camera is no part of its running cost."""
        spent = max(0.0, (heartbeat.cpu_seconds or 0.0) - (self.cpu_seconds or 0.0))
        offered = self.analysed + self.replaced + self.tally.dropped + heartbeat.counters.dropped
        if self.state == "online" and self.reports_cpu:
            self.timings.decode.add(spent, max(0, offered - self.offered))
        self.cpu_seconds, self.main_thread_seconds = heartbeat.cpu_seconds, heartbeat.main_thread_seconds
        self.offered = offered
        return spent if self.state == "online" or not self.live else 0.0

    def drops(self) -> dict[str, int]:
        no_slot = self.tally.dropped + self.reported.dropped
        return {"no_slot": no_slot, "replaced": self.replaced, "decoder_left": self.abandoned}

    def totals(self) -> dict[str, int]:
        return self.of_decoders() | {"analysed": self.analysed, "dropped": sum(self.drops().values())}

    def of_decoders(self) -> dict[str, int]:
        return {name: count + getattr(self.reported, name) for name, count in asdict(self.tally).items()}


class Channels:
    def __init__(self, publish: Callable[[Channel], None]) -> None:
        self._publish = publish
        self._channels: dict[str, Channel] = {}
        self.decoder_seconds = 0.0
        self.load: Mapping[str, Any] | None = None

    def __iter__(self) -> Iterator[Channel]:
        return iter(list(self._channels.values()))  # a copy, since the metrics' thread reads them too

    def __getitem__(self, name: str) -> Channel:
        return self._channels[name]

    def configure(self, name: str, analysis: Analysis, reopen: bool) -> None:
        """The camera is new, or has changed. With `reopen`, it needs a decoder even if it has ended."""
        channel = self._channels.setdefault(name, Channel(name))
        channel.configured = True
        if not channel.connected:
            channel.use(analysis)
            if reopen:
                self._change(channel, "unassigned", "it has no decoder: start one more")

    def unconfigure(self, name: str) -> None:
        if channel := self._channels.get(name):
            channel.configured = False
            self._change(channel, "ended", "it was removed from the configuration", removed=True)

    def claim(self, name: str, analysis: Analysis) -> Channel:
        if name in self._channels and self[name].connected:
            raise TemporaryRefusal(f"channel {name} already has a decoder: stop that one, or choose another --channel")
        if sum(channel.connected for channel in self) >= MAX_CHANNELS:
            raise ProtocolError(f"the node is at its limit of {MAX_CHANNELS} channels: start another node")
        departed = [channel.name for channel in self if not channel.connected and not channel.configured]
        if len(departed) > _MAX_REMEMBERED:
            del self._channels[departed[0]]
        channel = self._channels.setdefault(name, Channel(name))
        channel.tally.reconnects += channel.joins > 0
        channel.connected, channel.joins = True, channel.joins + 1
        channel.use(analysis)
        self._change(channel, "starting", "")
        return channel

    def move(self, channel: Channel, analysis: Analysis) -> None:
        """Subscribers get a status with the new model's name before its first result."""
        channel.use(analysis)
        self._publish(channel)

    def update(self, channel: Channel, heartbeat: Heartbeat) -> None:
        self.decoder_seconds += channel.note_cpu(heartbeat)
        before = channel.state, channel.reason, channel.decoder, channel.decoder_warning, channel.dozing
        channel.dozing = heartbeat.dozing and heartbeat.state == "online"
        channel.decoder, channel.decoder_warning = heartbeat.decoder, heartbeat.warning
        channel.reported = heartbeat.counters
        if before != (heartbeat.state, heartbeat.reason, heartbeat.decoder, heartbeat.warning, channel.dozing):
            self._change(channel, heartbeat.state, heartbeat.reason)

    def release(self, channel: Channel, reason: str) -> None:
        channel.connected, channel.dozing, channel.cpu_seconds = False, None, None
        channel.reported, channel.tally = Counters(), Counters(**channel.of_decoders())
        if channel.state not in _FINISHED:
            self._change(channel, "unassigned" if channel.configured else "offline", reason)

    def repeat(self, load: Mapping[str, Any] | None) -> None:
        """Call it once a second. It publishes every status again, with the node's `load`."""
        self.load = load
        for channel in self:
            channel.load = load
            channel.timings.fade()
            self._publish(channel)
            channel.repeats += not channel.connected and not channel.configured
            if channel.state in _FINISHED and channel.repeats >= _FINISHED_REPEATS:
                del self._channels[channel.name]

    def _change(self, channel: Channel, state: State, reason: str, removed: bool = False) -> None:
        channel.state, channel.reason, channel.removed, channel.repeats = state, reason, removed, 0
        self._publish(channel)
