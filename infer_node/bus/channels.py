"""Each channel's state and counters, which outlive its decoders."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import asdict

from common.bus.protocol import MAX_CHANNELS, Counters, Heartbeat, SourceState
from common.errors import ProtocolError
from infer_node.bus.catch_up import CatchUp
from infer_node.histogram import AGE_BOUNDS, Histogram
from infer_node.notices import Outcome, Rejection
from infer_node.stage.stage import Analysis
from infer_node.timings import Timings

_FINISHED = ("ended", "failed")
_FINISHED_REPEATS = 60  # a finished channel's status is repeated for a minute, unless it is configured or stays
_MAX_REMEMBERED = 4 * MAX_CHANNELS
NODE_STOPPED = "the node stopped"
_NO_ROOM, _MOVED = "no host has room for it", "it has moved to another host"

State = SourceState | Literal["unassigned"]


class TemporaryRefusal(ProtocolError):
    """A refusal whose cause may soon pass."""


@dataclass(eq=False)
class Channel:
    name: str
    connected: bool = False
    configured: bool = False
    removed: bool = False
    moved: bool = False
    term: int | None = None
    catch_up: CatchUp | None = None  # until its term has a result
    stays: bool = False
    outcome: Outcome | None = None  # which came before its decoder's last messages had been read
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
    rejected_edit: str = ""  # likewise
    host_warning: str = ""  # likewise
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
        return "; ".join(filter(None, (self.model_warning, self.decoder_warning, self.host_warning)))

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
    """If they are `launched`, `framebus run` starts a decoder for each camera, so none is ever `unassigned`."""

    def __init__(self, publish: Callable[[Channel], None], launched: bool = False) -> None:
        self._send, self.launched, self._stopped = publish, launched, False
        self._verdict = Rejection(0, "")
        self._channels: dict[str, Channel] = {}
        self.decoder_seconds, self.host_warning = 0.0, ""
        self.load: Mapping[str, Any] | None = None

    def __iter__(self) -> Iterator[Channel]:
        return iter(list(self._channels.values()))  # a copy, since the metrics' thread reads them too

    def __getitem__(self, name: str) -> Channel:
        return self._channels[name]

    def configure(self, name: str, analysis: Analysis, reopen: bool, term: int | None = None) -> None:
        """The camera is new, or has changed. With `reopen`, it needs a decoder even if it has ended."""
        state: State = "starting" if self.launched else "unassigned"
        reason = "it waits for its decoder" if self.launched else "it has no decoder: start one more"
        is_new = name not in self._channels  # then it is not published at once, since `run` may have its outcome
        channel = self._channels.setdefault(name, Channel(name, state=state, reason=reason))
        if term != channel.term:
            channel.term, channel.catch_up = term, CatchUp()
        channel.configured = True
        if not channel.connected:
            channel.use(analysis)
        if reopen and not is_new:
            channel.outcome = None
            if not channel.connected or channel.state in _FINISHED:
                self._change(channel, state, reason)

    def unconfigure(self, name: str) -> None:
        if channel := self._channels.get(name):
            channel.configured, channel.stays, channel.outcome = False, False, None
            self._change(channel, "ended", "it was removed from the configuration", removed=True)

    def leave_unassigned(self, name: str, analysis: Analysis, term: int) -> None:
        """No host of the cluster has the camera."""
        channel = self._channels.setdefault(name, Channel(name))
        channel.configured, channel.term = True, term
        channel.use(analysis)
        self._change(channel, "unassigned", _NO_ROOM)

    def dismiss(self, name: str) -> None:
        """Another host has the camera. Nothing more is said of it here, whatever its decoder still does."""
        if channel := self._channels.pop(name, None):
            channel.moved = True
            self._change(channel, "offline", _MOVED)

    def conclude(self, outcome: Outcome, analysis: Analysis | None) -> None:
        channel = self._channels.setdefault(outcome.channel, Channel(outcome.channel))
        channel.stays = outcome.stays
        if channel.connected:
            channel.outcome = outcome
            return
        if analysis and not channel.model:
            channel.use(analysis)
        self._settle(channel, outcome)

    def judge_edit(self, serial: int, complaint: str) -> None:
        """With no `complaint`, it is in force. A slow model's verdict may come after that of a later edit."""
        if serial >= self._verdict.serial:
            self._verdict = Rejection(serial, complaint)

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
        channel.connected, channel.joins, channel.outcome = True, channel.joins + 1, None
        channel.use(analysis)
        self._change(channel, *self._shown(channel, "starting", ""))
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
        state, reason = self._shown(channel, heartbeat.state, heartbeat.reason)
        if before != (state, reason, heartbeat.decoder, heartbeat.warning, channel.dozing):
            self._change(channel, state, reason)

    def release(self, channel: Channel, reason: str) -> None:
        channel.connected, channel.dozing, channel.cpu_seconds = False, None, None
        channel.reported, channel.tally = Counters(), Counters(**channel.of_decoders())
        if channel.outcome:
            self._settle(channel, channel.outcome)
        elif channel.state not in _FINISHED:
            is_free = channel.configured and not (self.launched or self._stopped)
            self._change(channel, "unassigned" if is_free else "offline", reason)

    def stop(self) -> None:
        """The node is about to release every channel, and exit."""
        self._stopped = True
        for channel in self:
            if not channel.connected and channel.state in ("unassigned", "starting"):
                self._change(channel, "offline", NODE_STOPPED)

    def repeat(self, load: Mapping[str, Any] | None) -> None:
        """Call it once a second. It publishes every status again, with the node's `load`."""
        self.load = load
        for channel in self:
            channel.load = load
            channel.timings.fade()
            self._publish(channel)
            channel.repeats += not (channel.connected or channel.configured or channel.stays)
            if channel.state in _FINISHED and channel.repeats >= _FINISHED_REPEATS:
                del self._channels[channel.name]

    def _shown(self, channel: Channel, state: SourceState, reason: str) -> tuple[State, str]:
        """A channel that is tried again stays as it was, until its new decoder has something to tell."""
        is_retry = (channel.configured and channel.state == "failed") or (self.launched and channel.state == "offline")
        return (channel.state, channel.reason) if is_retry and (state, reason) == ("starting", "") else (state, reason)

    def _settle(self, channel: Channel, outcome: Outcome) -> None:
        channel.outcome = None
        if (channel.state, channel.reason) != (outcome.state, outcome.reason):
            self._change(channel, outcome.state, outcome.reason)

    def _publish(self, channel: Channel) -> None:
        channel.rejected_edit, channel.host_warning = self._verdict.reason, self.host_warning
        if not channel.moved or channel.reason == _MOVED:
            self._send(channel)

    def _change(self, channel: Channel, state: State, reason: str, removed: bool = False) -> None:
        channel.state, channel.reason, channel.removed, channel.repeats = state, reason, removed, 0
        self._publish(channel)
