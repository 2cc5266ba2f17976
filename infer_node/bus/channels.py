"""The node's channels. It changes their states, and publishes each change."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from common.bus.protocol import MAX_CHANNELS, Counters, Heartbeat, SourceState
from common.errors import ProtocolError
from infer_node.bus.catch_up import CatchUp
from infer_node.bus.channel import Channel, NodeStatus, State
from infer_node.notices import Outcome
from infer_node.stage.stage import Analysis

_FINISHED = ("ended", "failed")
_FINISHED_REPEATS = 60  # a finished channel's status is repeated for a minute, unless it is configured or stays
_MAX_REMEMBERED = 4 * MAX_CHANNELS
NODE_STOPPED = "the node stopped"
_NO_ROOM, _MOVED = "no host has room for it", "it has moved to another host"


class TemporaryRefusal(ProtocolError):
    """A refusal whose cause may soon pass."""


class Channels:
    """If they are `launched`, `framebus run` starts a decoder for each camera, so none is ever `unassigned`."""

    def __init__(self, publish: Callable[[Channel], None], launched: bool = False) -> None:
        self._send, self.launched, self._stopped = publish, launched, False
        self.node, self._judged_serial = NodeStatus(), 0
        self._channels: dict[str, Channel] = {}
        self.decoder_seconds = 0.0

    def __iter__(self) -> Iterator[Channel]:
        return iter(list(self._channels.values()))  # a copy, since the metrics' thread reads them too

    def __getitem__(self, name: str) -> Channel:
        return self._channels[name]

    def configure(self, name: str, analysis: Analysis, reopen: bool, term: int | None = None) -> None:
        """The camera is new, or has changed. With `reopen`, it needs a decoder even if it has ended."""
        state: State = "starting" if self.launched else "unassigned"
        reason = "it waits for its decoder" if self.launched else "it has no decoder: start one more"
        is_new = name not in self._channels  # then it is not published at once, since `run` may have its outcome
        channel = self._channels.setdefault(name, Channel(name, self.node, state=state, reason=reason))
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
        channel = self._get_or_add(name)
        channel.configured, channel.term = True, term
        channel.use(analysis)
        self._change(channel, "unassigned", _NO_ROOM)

    def dismiss(self, name: str) -> None:
        """Another host has the camera. Nothing more is said of it here, whatever its decoder still does."""
        if channel := self._channels.pop(name, None):
            channel.state, channel.reason, channel.removed, channel.moved = "offline", _MOVED, False, True
            self._send(channel)

    def conclude(self, outcome: Outcome, analysis: Analysis | None) -> None:
        channel = self._get_or_add(outcome.channel)
        channel.stays = outcome.stays
        if channel.connected:
            channel.outcome = outcome
            return
        if analysis and not channel.model:
            channel.use(analysis)
        self._settle(channel, outcome)

    def judge_edit(self, serial: int, complaint: str) -> None:
        """With no `complaint`, it is in force. A slow model's verdict may come after that of a later edit."""
        if serial >= self._judged_serial:
            self._judged_serial, self.node.rejected_edit = serial, complaint

    def claim(self, name: str, analysis: Analysis) -> Channel:
        if name in self._channels and self[name].connected:
            raise TemporaryRefusal(f"channel {name} already has a decoder: stop that one, or choose another --channel")
        if sum(channel.connected for channel in self) >= MAX_CHANNELS:
            raise ProtocolError(f"the node is at its limit of {MAX_CHANNELS} channels: start another node")
        departed = [channel.name for channel in self if not channel.connected and not channel.configured]
        if len(departed) > _MAX_REMEMBERED:
            del self._channels[departed[0]]
        channel = self._get_or_add(name)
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
        self.node.load = load
        for channel in self:
            channel.timings.fade()
            self._publish(channel)
            channel.repeats += not (channel.connected or channel.configured or channel.stays)
            if channel.state in _FINISHED and channel.repeats >= _FINISHED_REPEATS:
                del self._channels[channel.name]

    def _get_or_add(self, name: str) -> Channel:
        return self._channels.setdefault(name, Channel(name, self.node))

    def _shown(self, channel: Channel, state: SourceState, reason: str) -> tuple[State, str]:
        """A channel that is tried again stays as it was, until its new decoder has something to tell."""
        is_retry = (channel.configured and channel.state == "failed") or (self.launched and channel.state == "offline")
        return (channel.state, channel.reason) if is_retry and (state, reason) == ("starting", "") else (state, reason)

    def _settle(self, channel: Channel, outcome: Outcome) -> None:
        channel.outcome = None
        if (channel.state, channel.reason) != (outcome.state, outcome.reason):
            self._change(channel, outcome.state, outcome.reason)

    def _publish(self, channel: Channel) -> None:
        if not channel.moved:
            self._send(channel)

    def _change(self, channel: Channel, state: State, reason: str, removed: bool = False) -> None:
        channel.state, channel.reason, channel.removed, channel.repeats = state, reason, removed, 0
        self._publish(channel)
