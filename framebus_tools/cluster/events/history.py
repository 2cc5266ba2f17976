"""The whole site's history: a temporary copy of the cluster's streams, in the tables of a tracker's own."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TypeVar

import msgpack
import msgspec
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import ConsumerConfig, DeliverPolicy, StreamInfo
from nats.js.errors import NotFoundError

from common.errors import FramebusError
from framebus import Event
from framebus.checks import checked_message
from framebus.cluster.connection import FAILURES, Connector
from framebus_tools.analytics.history.events import close_visits, count_events, keep_events
from framebus_tools.analytics.history.reading import NoHistory
from framebus_tools.analytics.history.schema import migrate
from framebus_tools.analytics.history.stretch import as_names
from framebus_tools.cluster.access import ask
from framebus_tools.cluster.jetstream import EVENTS, SPANS, jetstream
from framebus_tools.cluster.records import Span

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10.0
_RENEW_SECONDS = 3600.0  # how long the copy keeps events that the stream has deleted
_MORE_TABLES = """
    CREATE TABLE seen (id TEXT PRIMARY KEY) WITHOUT ROWID;
    ALTER TABLE watched ADD COLUMN span TEXT;
    CREATE UNIQUE INDEX watched_by_span ON watched (span);
    ALTER TABLE stretches ADD COLUMN began REAL;
"""
_LATER_STRETCH = """SELECT 1 FROM stretches AS it JOIN stretches AS later USING (channel)
                    WHERE it.id = visits.stretch AND later.began > it.began"""

T = TypeVar("T")


class ClusterHistory:
    """Any thread may `read`. Each reading fetches only what is new."""

    def __init__(self, connector: Connector) -> None:
        self._connector, self._lock = connector, threading.Lock()
        self._copy: Copy | None = None
        self._origin: object = None
        self._first_seq, self._made_at = 0, 0.0
        self._last_seqs: dict[str, int] = {}

    def read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                return ask(self._connector, self._catch_up).read(read)
            except sqlite3.Error as error:
                self.close()
                raise FramebusError(f"cannot copy the cluster's history to the temporary folder: {error}") from None

    def close(self) -> None:
        if self._copy:
            self._copy.close()
        self._copy = None

    async def _catch_up(self, client: Client) -> "Copy":
        """Spans come first. A host sends them after their events, so no time is watched whose events are missing."""
        js = jetstream(client)
        try:
            spans, events = await js.stream_info(SPANS), await js.stream_info(EVENTS)
        except NotFoundError:
            raise NoHistory(f"NATS at {self._connector.cluster} has no history: give its hosts --track") from None
        copy = await self._copy_for(js, spans, events)
        async for message in self._new(js, spans):
            with suppress(msgspec.DecodeError, UnicodeError):
                copy.add_span(message.subject, msgspec.json.decode(message.data, type=Span))
        async for message in self._new(js, await js.stream_info(EVENTS)):
            try:
                copy.add_event(checked_message("event", msgpack.unpackb(message.data)))  # type: ignore[arg-type]
            except (TypeError, ValueError, KeyError) as error:
                log.warning("message %d of %s is left out: %s", message.metadata.sequence.stream, EVENTS, error)
        return copy

    async def _copy_for(self, js: JetStreamContext, spans: StreamInfo, events: StreamInfo) -> "Copy":
        origin, first_seq = (spans.created, events.created), max(1, events.state.first_seq)
        is_stale = first_seq != self._first_seq and time.monotonic() - self._made_at > _RENEW_SECONDS
        if self._copy is None or origin != self._origin or is_stale:
            self.close()
            whole_since = await _whole_since(js, events)
            self._copy, self._last_seqs = Copy(whole_since), {}
            self._origin, self._first_seq, self._made_at = origin, first_seq, time.monotonic()
        return self._copy

    async def _new(self, js: JetStreamContext, stream: StreamInfo) -> AsyncIterator[Msg]:
        name, state = str(stream.config.name), stream.state
        if not state.messages or (last := self._last_seqs.get(name, 0)) >= state.last_seq:
            return
        config = ConsumerConfig(deliver_policy=DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=last + 1)
        subjects = stream.config.subjects or [">"]
        subscription = await js.subscribe(subjects[0], stream=name, config=config, ordered_consumer=True)
        try:
            while last < state.last_seq:
                message = await subscription.next_msg(_PATIENCE_SECONDS)
                yield message
                self._last_seqs[name] = last = message.metadata.sequence.stream
                if not message.metadata.num_pending:
                    return
        finally:
            with suppress(*FAILURES):
                await subscription.unsubscribe()


async def _whole_since(js: JetStreamContext, events: StreamInfo) -> float:
    """The time from which the stream has every event."""
    if events.state.first_seq <= 1:
        return -math.inf
    if events.state.messages:
        since = (await js.get_msg(EVENTS, events.state.first_seq)).time.timestamp()  # type: ignore[union-attr]
    else:
        since = time.time()
    if age := events.config.max_age:
        since = min(since, time.time() - age)
    log.warning("NATS has deleted the events before %s, so that time counts as not watched", time.ctime(since))
    return since


class Copy:
    """Events and spans may come in any order, but a visit's own events are in theirs. A stretch is an epoch."""

    def __init__(self, whole_since: float = -math.inf) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._whole_since, self._stretches = whole_since, dict[tuple[str, str | None], int]()
        migrate(self._database)
        self._database.executescript(f"{_MORE_TABLES} BEGIN")

    def add_span(self, name: str, whole: Span) -> None:
        if span := whole.within(self._whole_since, math.inf):
            stretch = self._stretch(span.channel, span.epoch, span.first_time, span)
            names = as_names(span.zones), as_names(span.lines)
            self._database.execute(
                "INSERT OR REPLACE INTO watched VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                (stretch, *names, span.since, span.until, span.first_time, span.time, name),
            )

    def add_event(self, event: Event) -> None:
        """It leaves out a repeat, and the rest of a visit whose entry the stream has deleted."""
        database, stretch = self._database, self._stretch(event.channel, event.epoch, event.time, event)
        if event.type in ("exit", "dwell"):
            visit = "SELECT 1 FROM visits WHERE stretch = ? AND name = ? AND track_id = ?"
            if not database.execute(visit, (stretch, event.name, event.track_id)).fetchone():
                return
        if database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [event.id]).rowcount:
            keep_events(database, stretch, event.channel, [event.raw])
            count_events(database, event.channel, [event.raw])

    def read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        """A dead host's visits end with the last that is known of it. That is undone, since it may only be cut off."""
        database = self._database
        database.execute("SAVEPOINT reading")
        try:
            database.execute(f"DELETE FROM visits WHERE NOT EXISTS ({_LATER_STRETCH})")
            close_visits(database)
            return read(database)
        finally:
            database.execute("ROLLBACK TO reading")
            database.execute("RELEASE reading")

    def close(self) -> None:
        self._database.close()

    def _stretch(self, channel: str, epoch: str | None, began: float | None, latest: Span | Event) -> int:
        if (row := self._stretches.get((channel, epoch))) is None:
            query = "INSERT INTO stretches (channel, origin, epoch, began) VALUES (?, ?, ?, ?)"
            row = self._database.execute(query, (channel, channel, epoch, began)).lastrowid or 0
            self._stretches[channel, epoch] = row
        self._database.execute("UPDATE stretches SET began = ?1 WHERE id = ?2 AND began > ?1", (began, row))
        self._database.execute(
            """UPDATE stretches SET frame = ?1, pts = ?2, time = ?3, recorded = ?4
               WHERE id = ?5 AND (time IS NULL OR time < ?3)""",
            (latest.frame, latest.pts, latest.time, latest.recorded, row),
        )
        return row
