"""One connection's traffic: reads the retained values, sends what is due, and reports what the broker has confirmed."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from common.process.clock import running_time
from framebus_tools.services.bridge.core import Bridge
from framebus_tools.services.bridge.outbox import Kind, Publication

log = logging.getLogger(__name__)

_MARK_AGAIN_SECONDS, _LOST_SECONDS = 2.0, 30.0


class _Marker(NamedTuple):
    mid: int | None
    sent: float
    then: Callable[[float], None]


class Session:
    """A marker is an UNSUBSCRIBE that changes nothing. Its answer shows that the broker has handled all before it.

    Mosquitto drops what it would send us, answers too, once 1000 packets wait. So we subscribe to one filter at a
    time, and rely on no single answer. `later(client, call, *arguments)` makes a call on the main thread.
    """

    def __init__(self, client: Client, bridge: Bridge, later: Callable[..., None], only_writes: bool) -> None:
        self._client, self._bridge = client, bridge
        self.began, self.only_writes = running_time(), only_writes
        self._unread = deque(() if only_writes else bridge.subscriptions)
        self._unacknowledged: dict[int, tuple[float, Publication]] = {}
        self._markers: deque[_Marker] = deque()
        self._is_refused = False
        client.on_message = lambda c, _u, m: later(c, bridge.received, m.topic, m.payload, running_time())
        client.on_subscribe = lambda c, _u, _m, reasons, _p: later(c, self._on_subscribe, reasons[0])
        client.on_publish = lambda c, _u, mid, *_: later(c, self._on_publish, mid, running_time())
        client.on_unsubscribe = lambda c, _u, mid, *_: later(c, self._on_marker, mid, running_time())
        bridge.connected(only_writes)
        self._subscribe_to_next(self.began)

    def send(self, now: float) -> None:
        unmarked = []
        for each in self._bridge.take(now):
            if each.kind in (Kind.EVENT, Kind.RETAINED):
                sent = self._client.publish(each.topic, each.payload, qos=1, retain=each.kind is Kind.RETAINED)
                self._unacknowledged[sent.mid] = now, each
            else:
                self._client.publish(each.topic, each.payload)
                unmarked.append(each)
        if unmarked or (self._markers and now - self._markers[-1].sent > _MARK_AGAIN_SECONDS):
            self._mark(now, partial(self._bridge.confirm, unmarked))

    def hang_up(self) -> None:
        """The broker sends no last will for this."""
        self._client.disconnect()

    def close(self) -> None:
        """Frees the client, and with it its descriptors, without waiting for the garbage collector."""
        self._client.on_subscribe = self._client.on_publish = self._client.on_unsubscribe = None
        self._markers.clear()
        self._bridge.disconnected(running_time())

    def _subscribe_to_next(self, now: float) -> None:
        if self._unread:
            self._client.subscribe(self._unread.popleft())
            self._mark(now, self._subscribe_to_next)
        else:
            self._bridge.finish_reading()

    def _mark(self, now: float, then: Callable[[float], None]) -> None:
        _, mid = self._client.unsubscribe(self._bridge.topics.presence("never-subscribed"))
        self._markers.append(_Marker(mid, now, then))

    def _on_marker(self, mid: int, at: float) -> None:
        while any(marker.mid == mid for marker in self._markers):
            (marker := self._markers.popleft()).then(at)
            oldest, _ = next(iter(self._unacknowledged.values()), (marker.sent, None))
            if marker.sent - oldest > _LOST_SECONDS:
                self.hang_up()

    def _on_publish(self, mid: int, at: float) -> None:
        if mid in self._unacknowledged:
            self._bridge.confirm([self._unacknowledged.pop(mid)[1]], at)

    def _on_subscribe(self, reason: ReasonCode) -> None:
        if reason.is_failure and not self._is_refused:
            advice = "let this login read its topics"
            log.warning("the broker refuses a subscription, so outdated values may stay: %s", advice)
        self._is_refused |= reason.is_failure
