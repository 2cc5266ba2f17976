"""Decides what is sent next. Messages wait here, where they can be replaced, and not in a socket's buffer."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from framebus_tools.services.bridge.topics import is_snapshot

log = logging.getLogger(__name__)

MAX_QUEUED_EVENTS, MAX_QUEUED_FRAMES = 10_000, 1000
TRIGGER_SECONDS = 30.0
_MAX_EVENTS_IN_FLIGHT = 500
_MIN_WINDOW, _FIRST_WINDOW, _MAX_WINDOW = 4 << 10, 16 << 10, 8 << 20
_QUEUEING_SECONDS = 0.1


class Kind(Enum):
    HEARTBEAT = auto()
    EVENT = auto()  # at least once
    TRIGGER = auto()  # an event that starts an automation: at most once, and never late
    RETAINED = auto()
    FRAME = auto()


@dataclass(eq=False)
class Publication:
    kind: Kind
    topic: str
    payload: bytes
    queued: float = 0.0

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.payload)


class CongestionWindow:
    """How many bytes may be unconfirmed. It grows to fill a distant link, and shrinks when a queue forms on the way."""

    def __init__(self) -> None:
        self.size, self._fastest = float(_FIRST_WINDOW), math.inf

    def note(self, confirmed: int, round_trip: float, in_flight: int) -> None:
        self._fastest = min(self._fastest, round_trip)
        if round_trip > self._fastest + _QUEUEING_SECONDS:
            self.size = max(_MIN_WINDOW, self.size - confirmed / 2)
        elif in_flight >= self.size / 2:
            self.size = min(_MAX_WINDOW, self.size + confirmed / 2)


class Outbox:
    """Events go first, then retained values, then frames.

    Attributes:
        at_broker: Each retained topic's payload, as last sent or received on this connection.
    """

    def __init__(self) -> None:
        self.at_broker: dict[str, bytes] = {}
        self._heartbeat: Publication | None = None
        self._events: deque[Publication] = deque()
        self._frames: deque[Publication] = deque(maxlen=MAX_QUEUED_FRAMES)
        self._retained: dict[str, bytes] = {}
        self._repeats: set[str] = set()
        self._in_flight: dict[Publication, float] = {}
        self._bytes, self._messages, self._busy_topics = Counter[Kind](), Counter[Kind](), set[str]()  # in flight
        self._window, self._overflows = CongestionWindow(), False

    @property
    def has_snapshot_in_flight(self) -> bool:
        return any(is_snapshot(each.topic, each.payload) for each in self._in_flight)

    def put(self, publication: Publication) -> None:
        if publication.kind is Kind.FRAME:
            self._frames.append(publication)
        elif publication.kind is Kind.HEARTBEAT:
            self._heartbeat = publication
        else:
            self._put_event(publication)

    def retain(self, wanted: Mapping[str, bytes]) -> None:
        """Sets the values that wait. Each topic keeps its turn, but availabilities go first, and snapshots last."""
        due = {t: payload for t, payload in wanted.items() if self.at_broker.get(t) != payload or t in self._repeats}
        order = dict.fromkeys([*(topic for topic in self._retained if topic in due), *due])
        ranked = sorted(order, key=lambda topic: is_snapshot(topic, due[topic]) - topic.endswith("/availability"))
        self._retained = {topic: due[topic] for topic in ranked}
        self._repeats &= due.keys()

    def repeat(self, topics: Iterable[str]) -> None:
        """The next `retain` sends these even if the broker has them."""
        self._repeats.update(topics)

    def take(self, now: float) -> list[Publication]:
        """What to send now, in order. Each must be confirmed."""
        taken = []
        for publication in self._ready(now):
            taken.append(publication)
            self._in_flight[publication] = now
            self._bytes[publication.kind] += publication.size
            self._messages[publication.kind] += 1
        return taken

    def confirm(self, publications: Iterable[Publication], now: float) -> None:
        in_flight = self._bytes.total()
        for publication in publications:
            self._window.note(publication.size, now - self._in_flight.pop(publication), in_flight)
            self._bytes[publication.kind] -= publication.size
            self._messages[publication.kind] -= 1
            self._busy_topics.discard(publication.topic)

    def reset(self) -> None:
        """For a new connection. The broker may have lost its retained values, or have gone back to older ones."""
        self._events.extendleft(reversed([each for each in self._in_flight if each.kind is Kind.EVENT]))
        self._heartbeat, self._window = None, CongestionWindow()
        for each in (self.at_broker, self._frames, self._retained, self._in_flight, self._busy_topics):
            each.clear()
        self._bytes, self._messages = Counter(), Counter()

    def _put_event(self, event: Publication) -> None:
        if len(self._events) >= MAX_QUEUED_EVENTS and not self._overflows:
            self._events = deque(each for each in self._events if each.kind is Kind.EVENT)
        if len(self._events) < MAX_QUEUED_EVENTS:
            self._events.append(event)
            self._overflows = False
        elif not self._overflows:
            log.warning("%d events wait for the broker, so newer ones are lost", MAX_QUEUED_EVENTS)
            self._overflows = True

    def _ready(self, now: float) -> Iterator[Publication]:
        """Retained values have a window to themselves, so frames in flight do not hold them back."""
        if self._heartbeat and not self._messages[Kind.HEARTBEAT]:
            yield self._heartbeat
            self._heartbeat = None
        while self._events and self._messages[Kind.EVENT] < _MAX_EVENTS_IN_FLIGHT:
            event = self._events.popleft()
            if event.kind is Kind.EVENT or now - event.queued < TRIGGER_SECONDS:
                yield event
        while self._bytes[Kind.RETAINED] < self._window.size:
            if (topic := next((each for each in self._retained if each not in self._busy_topics), None)) is None:
                break
            self.at_broker[topic] = self._retained.pop(topic)
            self._repeats.discard(topic)
            self._busy_topics.add(topic)
            yield Publication(Kind.RETAINED, topic, self.at_broker[topic])
        while self._frames and not self._events and self._bytes.total() < self._window.size:
            yield self._frames.popleft()
