"""The bridge without its sockets and its clock: messages from both sides in, MQTT publications out."""

import logging
import math
import time
from collections.abc import Sequence

from msgspec.json import encode

from framebus import Count, Event, Frame, Status
from framebus.messages import Message
from framebus_tools.services.bridge.home_assistant import Discovery, trigger
from framebus_tools.services.bridge.outbox import Kind, Outbox, Publication
from framebus_tools.services.bridge.peers import BEAT_SECONDS, Heartbeat
from framebus_tools.services.bridge.retained import Retained
from framebus_tools.services.bridge.site import Site
from framebus_tools.services.bridge.topics import OFFLINE, ONLINE, Topics, checked_prefix, decoded, is_snapshot
from framebus_tools.settings import BridgeSettings

log = logging.getLogger(__name__)

_SUSPECT_SECONDS = 20.0  # two connections lost within this time, each with a snapshot in flight, are no accident
_SNAPSHOT_PAUSE_SECONDS, _LATE_SECONDS = 3600.0, 60.0


class Bridge:
    """`name` is this process's random id. `now` is any clock in seconds.

    Attributes:
        presence: With Home Assistant, the topic that shows that this process runs.
        is_present: Whether the broker holds the last will that clears `presence`.
    """

    def __init__(self, name: str, settings: BridgeSettings) -> None:
        self.name, self.topics, self.outbox = name, Topics(checked_prefix(settings.prefix, "--prefix")), Outbox()
        self.subscriptions, self._discovery = self.topics.subscriptions, None
        if settings.home_assistant:
            prefix = checked_prefix(settings.discovery_prefix, "--discovery-prefix")
            self._discovery = Discovery(prefix, self.topics, name, bool(settings.snapshots))
            self.subscriptions += self._discovery.subscriptions
        self.presence, self.is_present = self.topics.presence(name) if self._discovery else None, False
        self.site = Site(name)
        self._retained = Retained(name, self.topics, self.site, self._discovery)
        self._is_connected = self._has_read = self._only_writes = False
        self._beat_at = self._snapshot_lost_at = self._no_snapshots_until = -math.inf

    def note(self, message: Message, now: float) -> None:
        """A message from a node or a tracker."""
        name, channels = message.channel, self._retained.channels
        if isinstance(message, Status):
            channels[name].note_status(message, now)
        elif isinstance(message, Count):
            channels[name].note_count(message, now)
        elif isinstance(message, Frame):
            channels[name].note_frame(now)
            if self._is_connected:
                self.outbox.put(Publication(Kind.FRAME, self.topics.of(name, "det"), encode(message.raw)))
        elif isinstance(message, Event):
            self.outbox.put(Publication(Kind.EVENT, self.topics.of(name, "event"), encode(message.raw)))
            if self._discovery and self._may_trigger(message, now):
                self.outbox.put(Publication(Kind.TRIGGER, self.topics.of(name, "trigger"), trigger(message), now))

    def note_snapshot(self, channel: str, jpeg: bytes) -> None:
        self._retained.channels[channel].snapshot = jpeg

    def connected(self, only_writes: bool = False) -> None:
        """If it `only_writes`, it leaves out the topics that are only for other bridges."""
        self._is_connected, self._only_writes, self._beat_at = True, only_writes, -math.inf
        self._retained.connect(self.outbox.at_broker)

    def finish_reading(self) -> None:
        """Call it when the broker has sent all that it retained when we subscribed. Only then do we correct it."""
        self._has_read = True
        self._retained.find_predecessors()

    def confirm(self, publications: Sequence[Publication], now: float) -> None:
        self.outbox.confirm(publications, now)
        if any(each.kind is Kind.HEARTBEAT for each in publications):
            self._retained.peers.note_own_beat()

    def disconnected(self, now: float) -> None:
        """A broker hangs up on a message that is too large for it, and does not say so."""
        if self.outbox.has_snapshot_in_flight:
            if now - self._snapshot_lost_at < _SUSPECT_SECONDS:
                log.warning("the broker hangs up on snapshots, so none is sent for an hour: raise its limit on size")
                self._no_snapshots_until = now + _SNAPSHOT_PAUSE_SECONDS
            self._snapshot_lost_at = now
        self._is_connected = self._has_read = False
        self.outbox.reset()

    def received(self, topic: str, payload: bytes, now: float) -> None:
        """A message from the broker. Our own come back too, so the last on a topic is what the broker retains."""
        if topic == self.topics.heartbeat:
            if heartbeat := decoded(payload, Heartbeat):
                self._retained.peers.note_heartbeat(heartbeat)
        elif self._discovery and topic == self._discovery.status_topic:
            self._retained.may_withdraw = payload != OFFLINE
            if payload == ONLINE:
                self.outbox.repeat(self._retained.our_configs())
        else:
            self._retained.note(topic, payload, now)
            self.outbox.at_broker[topic] = payload

    def tick(self, now: float) -> None:
        """Call it a few times a second."""
        channels = self._retained.channels
        for channel in channels.values():
            channel.update(now)
        if self._has_read:
            own = [self.topics.availability, *([self.presence] if self.presence and self.is_present else [])]
            wanted = self._retained.wanted(now) | dict.fromkeys(own, ONLINE)
            self.outbox.retain({topic: each for topic, each in wanted.items() if self._may_send(topic, each, now)})
        if self._is_connected and not self._only_writes and now - self._beat_at >= BEAT_SECONDS:
            heartbeat = Heartbeat(self.name, {name: channel.claim(now) for name, channel in channels.items()})
            self.outbox.put(Publication(Kind.HEARTBEAT, self.topics.heartbeat, encode(heartbeat)))
            self._beat_at = now

    def take(self, now: float) -> list[Publication]:
        return self.outbox.take(now) if self._is_connected else []

    def _may_send(self, topic: str, payload: bytes, now: float) -> bool:
        if self._only_writes and not self._discovery and topic.endswith("/bridge"):
            return False
        return now >= self._no_snapshots_until or not is_snapshot(topic, payload)

    def _may_trigger(self, event: Event, now: float) -> bool:
        """A replayed or late event must start no automation. Of two bridges that hear an event, only one triggers."""
        if event.term is not None and time.time() - event.time > _LATE_SECONDS:  # it has waited for NATS
            return False
        if (channel := self._retained.channels.get(event.channel)) is None:
            return not event.replayed
        is_outranked = self._retained.peers.outrank(event.channel, channel.claim(now))
        return not (event.replayed or channel.is_replayed or is_outranked)
