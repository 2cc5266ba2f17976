"""Moves events from the spool to the stream. Only those that count get there, so its consumers need no rule of ours."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import msgpack
import msgspec
from msgspec.structs import replace
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import KeyDeletedError, KeyNotFoundError
from nats.js.kv import KeyValue

from framebus.cluster.address import subject
from framebus_tools.analytics.history.events import Event, key_of
from framebus_tools.analytics.history.schema import Key
from framebus_tools.cluster.events.ledger import Ledger
from framebus_tools.cluster.events.spool import Unsent
from framebus_tools.cluster.jetstream import (
    SPAN_PREFIX,
    compare_and_set,
    jetstream,
    keep_trying,
    open_bucket,
    open_streams,
)
from framebus_tools.cluster.leasing.roster import in_key, lease_key
from framebus_tools.cluster.records import SAME_EVENT_SECONDS, Lease, Span, Totals

log = logging.getLogger(__name__)

_ROUND_SECONDS, _UNDECIDED_SECONDS = 0.05, 0.2
_BATCH, _CAMERAS_AT_ONCE = 200, 16
_HANDOVER_SECONDS = 1.5  # by then the former host has sent its last events
_REREAD_SECONDS = 30.0  # a host that was cut off may add to the totals at any time
_SPOOLS_KEPT = 32
_MANY = 5  # a move leaves a few out

T = TypeVar("T")
Judged = Event | Span | None


def judged(rows: list[Unsent], lease: Lease) -> Iterator[tuple[Unsent, Judged]]:
    """Each row with as much of it as counts, up to the first that is not decided yet.

    A visit that was open when its term ended has its exit at that moment.
    """
    for row in rows:
        term, at = _moment_of(body := row.body())
        if not lease.is_decided(term, at):
            return
        if isinstance(body, Span):
            yield row, body.within(*lease.window(term))
        elif row.entered is not None and not lease.counts(row.entered_term, row.entered):
            yield row, None
        elif lease.counts(term, at):
            yield row, body
        else:
            yield row, _cut_short(body, lease.window(row.entered_term)[1]) if body["type"] == "exit" else None


def _moment_of(body: Event | Span) -> tuple[int | None, float]:
    """Its term and its time."""
    return (body.term, body.time or 0.0) if isinstance(body, Span) else (body.get("term"), body["time"])


def _cut_short(leaving: Event, end: float) -> Event:
    late = max(0.0, leaving["time"] - end)
    moved = {key: leaving[key] - late for key in ("time", "pts", "recorded") if leaving.get(key) is not None}
    at = moved.get("recorded", moved["time"])
    seen = leaving.get("last_seen", at + late)
    dwell = round(max(0.0, leaving["dwell"] - max(0.0, seen - at)), 3)
    return {**leaving, **moved, "dwell": dwell, "reason": "stopped", "last_seen": min(seen, at)}


class Uploader:
    """`held` gives the cameras that run on this host."""

    def __init__(self, ledger: Ledger, held: Callable[[], Mapping[str, Lease]], keep_days: float | None) -> None:
        self._ledger, self._held, self._keep_days = ledger, held, keep_days
        self._totals_read: dict[str, tuple[int, float]] = {}
        self._undecided_at: dict[str, float] = {}

    async def run(self, client: Client) -> None:
        await keep_trying(client, "store events", lambda succeeded: self._upload(client, succeeded))

    async def _upload(self, client: Client, succeeded: Callable[[], None]) -> None:
        js = jetstream(client)
        await open_streams(js, self._keep_days)
        bucket = await open_bucket(js)
        while client.is_connected:
            lately = time.monotonic() - _UNDECIDED_SECONDS
            self._undecided_at = {channel: at for channel, at in self._undecided_at.items() if at > lately}
            wanted = self._ledger.due.copy() | set(filter(self._needs_totals, self._held()))
            due = list(wanted - self._undecided_at.keys())
            for start in range(0, len(due), _CAMERAS_AT_ONCE):
                work = (self._settle(js, bucket, channel) for channel in due[start : start + _CAMERAS_AT_ONCE])
                for outcome in await asyncio.gather(*work, return_exceptions=True):  # none may outlive this round
                    if outcome:
                        raise outcome
                succeeded()
            await asyncio.sleep(_ROUND_SECONDS)

    def _settled_term(self, channel: str) -> int | None:
        if not (lease := self._held().get(channel)):
            return None
        return lease.term if lease.has_failed or time.time() > (lease.since or math.inf) + _HANDOVER_SECONDS else None

    def _needs_totals(self, channel: str) -> bool:
        term, (read_in, read_at) = self._settled_term(channel), self._totals_read.get(channel, (None, 0.0))
        return term is not None and (term != read_in or time.monotonic() - read_at > _REREAD_SECONDS)

    async def _settle(self, js: JetStreamContext, bucket: KeyValue, channel: str) -> None:
        """The lease is read after the events were made, so no later term can have begun before them unseen."""
        term, rows = self._settled_term(channel), self._ledger.spool.oldest(channel, _BATCH)
        decided = list(judged(rows, await _lease_for(bucket, channel, rows))) if rows else []
        if rows and not decided:
            self._undecided_at[channel] = time.monotonic()
            return
        stored = {}
        for row, part in decided:
            if isinstance(part, Span):
                await js.publish(f"{SPAN_PREFIX}{row.span}", msgspec.json.encode(part))
            elif part:
                await js.publish(subject("event", channel), msgpack.packb(part), headers={"Nats-Msg-Id": part["id"]})
                stored[row.row] = key_of(part)
        if (left_out := sum(not row.span for row, _ in decided) - len(stored)) >= _MANY:
            log.info(
                "channel %s: %d events are left out, since they are not within this host's term", channel, left_out
            )
        totals = await self._add_up(bucket, channel, stored)
        self._ledger.settle(channel, [row for row, _ in decided], totals, term)
        if term is not None:
            self._totals_read[channel] = term, time.monotonic()

    async def _add_up(self, bucket: KeyValue, channel: str, stored: Mapping[int, Key]) -> Counter[Key]:
        key, spool = f"totals.{in_key(channel)}", self._ledger.spool.id
        while True:
            totals, revision = await _read(bucket, key, Totals)
            counts = Counter({(name, what, label): total for name, what, label, total in totals.counts})
            applied = dict(totals.applied)
            last_row = applied.pop(spool, 0)
            if not (new := [each for row, each in stored.items() if row > last_row]):
                return counts
            counts.update(new)
            latest = (*applied.items(), (spool, max(stored)))[-_SPOOLS_KEPT:]
            value = Totals(tuple((*each, total) for each, total in counts.items()), latest)
            await _try_update(bucket, key, value, revision)


async def _lease_for(bucket: KeyValue, channel: str, rows: list[Unsent]) -> Lease:
    """If the next host has not begun a moment after these rows, the lease is made to say that they count."""
    lease, revision = await _read(bucket, lease_key(channel), Lease)
    moments = (_moment_of(row.body()) for row in rows)
    waiting = [at for term, at in moments if term != lease.term and not lease.is_decided(term, at)]
    if overdue := [at for at in waiting if at < time.time() - SAME_EVENT_SECONDS]:
        await _try_update(bucket, lease_key(channel), replace(lease, counted_until=max(overdue)), revision)
        lease, _ = await _read(bucket, lease_key(channel), Lease)
    return lease


async def _try_update(bucket: KeyValue, key: str, value: Lease | Totals, revision: int) -> None:
    """Read the key afterwards, to see whether it has worked.

    With replicas, NATS 2.9 accepts all writes that expect the same revision at the same moment, and keeps the last.
    Once a further write is through, so are they.
    """
    await compare_and_set(bucket, key, value, revision)
    await bucket.put("barrier", b"")


async def _read(bucket: KeyValue, key: str, kind: type[T]) -> tuple[T, int]:
    """A key that is missing, or that someone has deleted or overwritten, has the default."""
    try:
        entry = await bucket.get(key)
    except (KeyNotFoundError, KeyDeletedError) as error:
        return kind(), error.entry.revision if error.entry else 0
    try:
        return msgspec.json.decode(entry.value or b"", type=kind), entry.revision or 0
    except (msgspec.DecodeError, UnicodeError):
        return kind(), entry.revision or 0
