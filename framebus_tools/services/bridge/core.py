"""The bridge without its sockets and its clock: messages from both sides in, MQTT publications out."""

import math
from contextlib import suppress

import msgspec
from msgspec.json import decode, encode

from framebus import Count, Event, Frame, Status
from framebus.messages import Message
from framebus_tools.services.bridge.home_assistant import Discovery, trigger
from framebus_tools.services.bridge.outbox import Kind, Outbox, Publication
from framebus_tools.services.bridge.peers import BEAT_SECONDS, Heartbeat
from framebus_tools.services.bridge.retained import Retained
from framebus_tools.services.bridge.sites import Sites, Source
from framebus_tools.services.bridge.topics import OFFLINE, ONLINE, Topics, checked_prefix, digest
from framebus_tools.settings import BridgeSettings, ListenSettings


class Bridge:
    """`name` is new for each process. `now` is any clock in seconds.

    Attributes:
        presence: With Home Assistant, the topic that shows that this very process runs.
        is_present: Whether the broker holds a last will that clears it.
    """

    def __init__(self, name: str, host: str, listen: ListenSettings, settings: BridgeSettings) -> None:
        self.name, self.topics, self.outbox = name, Topics(checked_prefix(settings.prefix, "--prefix")), Outbox()
        self.subscriptions, self._discovery = self.topics.subscriptions, None
        if settings.home_assistant:
            prefix = checked_prefix(settings.discovery_prefix, "--discovery-prefix")
            self._discovery = Discovery(prefix, self.topics, name, bool(settings.snapshots))
            self.subscriptions += self._discovery.subscriptions
        self.presence, self.is_present = self.topics.presence(name) if self._discovery else None, False
        endpoints = sorted(set(listen.endpoints))
        sites = Sites(Source(digest(repr(endpoints)), digest(host)), has_one_endpoint=len(endpoints) <= 1)
        self._retained = Retained(name, self.topics, sites, self._discovery, listen.channels)
        self._sites, self._is_connected, self._has_read, self._beaten = sites, False, False, -math.inf

    def note(self, message: Message, now: float) -> None:
        """A message from a node or a tracker."""
        name, channels = message.channel, self._retained.channels
        if isinstance(message, Status):
            channels[name].note_status(message, now)
            self._sites.note(message, now)
        elif isinstance(message, Count):
            channels[name].note_count(message, now)
        elif isinstance(message, Frame):
            channels[name].note_frame(now)
            if self._is_connected:
                self.outbox.put(Publication(Kind.FRAME, self.topics.of(name, "det"), encode(message.raw)))
        elif isinstance(message, Event):
            self.outbox.put(Publication(Kind.EVENT, self.topics.of(name, "event"), encode(message.raw)))
            if self._discovery and not (name in channels and self._is_outranked(name, now)):
                self.outbox.put(Publication(Kind.TRIGGER, self.topics.of(name, "trigger"), trigger(message), now))

    def note_snapshot(self, channel: str, jpeg: bytes) -> None:
        self._retained.channels[channel].snapshot = jpeg

    def connected(self) -> None:
        self._is_connected, self._beaten = True, -math.inf
        self._retained.connect(self.outbox.at_broker)

    def has_read_retained(self) -> None:
        """The broker has sent all that it held when we subscribed."""
        self._has_read = True

    def disconnected(self) -> None:
        self._is_connected = self._has_read = False
        self.outbox.reset()

    def received(self, topic: str, payload: bytes, now: float) -> None:
        """A message from the broker. Our own come back too, so the last on a topic is what the broker retains."""
        if topic == self.topics.heartbeat:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                self._retained.peers.note_heartbeat(decode(payload, type=Heartbeat))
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
            self.outbox.retain(self._retained.wanted(now) | dict.fromkeys(own, ONLINE))
        if self._is_connected and now - self._beaten >= BEAT_SECONDS:
            heartbeat = Heartbeat(self.name, {name: channel.claim(now) for name, channel in channels.items()})
            self.outbox.put(Publication(Kind.HEARTBEAT, self.topics.heartbeat, encode(heartbeat)))
            self._beaten = now

    def take(self, now: float) -> list[Publication]:
        return self.outbox.take(now) if self._is_connected else []

    def _is_outranked(self, name: str, now: float) -> bool:
        return self._retained.peers.outrank(name, self._retained.channels[name].claim(now))
