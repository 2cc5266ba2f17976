"""A tracking host's account with the cluster: the events and watched time that it owes, and each camera's totals."""

import logging
import math
import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from framebus_tools.analytics.history.events import Event, key_of
from framebus_tools.analytics.history.schema import Key
from framebus_tools.analytics.history.stretch import GAP_SECONDS
from framebus_tools.analytics.store import count_body
from framebus_tools.analytics.tracked_frames import Body
from framebus_tools.cluster.events.spool import Spool, Unsent
from framebus_tools.cluster.records import Span
from framebus_tools.site.shapes import Rules

log = logging.getLogger(__name__)

MAX_UNSENT = 1_000_000
_SAVE_SECONDS = 10.0


class _Entry(NamedTuple):
    term: int | None
    time: float
    label: str


class Ledger:
    """The tracker's thread adds to it, and the uploader's settles it. `due` has the channels with rows in the spool."""

    def __init__(self, spool: Spool, most: int = MAX_UNSENT) -> None:
        self.spool, self.due, self._most, self._lock = spool, set(spool.channels()), most, threading.Lock()
        self._unsent: defaultdict[str, Counter[Key]] = defaultdict(Counter)
        for channel in self.due:
            self._unsent[channel] = _tally(spool.oldest(channel))
        self.waiting, self._is_full = sum(each.total() for each in self._unsent.values()), False
        self._totals: dict[str, tuple[int, Counter[Key]]] = {}  # as NATS has them, and the term that they were read in
        self._entries: defaultdict[str, dict[tuple[str, int], _Entry]] = defaultdict(dict)  # of open visits
        self._spans: dict[str, tuple[str, Span]] = {}
        self._unsaved: dict[str, Span] = {}
        self._expected: set[str] = set()
        self._saved_at = -math.inf

    def add_event(self, channel: str, event: Event, payload: bytes) -> None:
        """A visit's events are kept or left out together, so that entries and exits pair up."""
        entries, visit = self._entries[channel], (event["name"], event["track_id"])
        if event["type"] in ("exit", "dwell"):
            if entry := (entries.pop if event["type"] == "exit" else entries.get)(visit, None):
                self._add(channel, event, Unsent(payload, None, entry.term, entry.time))
        elif self._has_room():
            self._add(channel, event, Unsent(payload))
            if event["type"] == "enter":
                entries[visit] = _Entry(event.get("term"), event["time"], event["label"])

    def watch(self, frame: Body, rules: Rules) -> None:
        """Call it for each tracked frame. Time whose events are lost was not watched."""
        channel, at = frame["channel"], frame.get("recorded", frame["time"])
        if not (rules.has_shapes and self._has_room()):
            self._spans.pop(channel, None)
            return
        identity = tuple(rules.zones), tuple(rules.lines), frame["epoch"], frame.get("term")
        name, span = self._spans.get(channel) or ("", None)
        if not (span and identity == (span.zones, span.lines, span.epoch, span.term) and _goes_on(span, at)):
            name, span = secrets.token_hex(8), Span(channel, *identity, since=at, first_time=frame["time"])
        latest = {key: frame.get(key) for key in ("time", "frame", "pts", "recorded")}
        self._unsaved[name] = span = replace(span, until=max(at, span.until or at), **latest)
        self._spans[channel] = name, span

    def tick(self, now: float) -> None:
        """Call it about every second."""
        if now - self._saved_at >= _SAVE_SECONDS:
            self._saved_at = now
            self.save_spans()

    def save_spans(self) -> None:
        spans, self._unsaved = self._unsaved, {}
        for name, span in spans.items():
            self._add_span(name, span)

    def expect(self, channel: str, zones: Iterable[str], lines: Iterable[str]) -> None:
        """So that a camera that has never been tracked is in the reports, as not watched."""
        if channel not in self._expected:
            self._expected.add(channel)
            self._add_span(f"expected-{channel.encode().hex()}", Span(channel, tuple(zones), tuple(lines)))

    def with_totals(self, channel: str, term: int | None, count: Body) -> Body | None:
        """A `count/` message with the whole cluster's totals in place of this host's, once they are known.

        A killed host sends no exits, so every visit that is not open here counts as over.
        """
        self.expect(channel, count["zones"], count["lines"])
        with self._lock:
            known_in, totals = self._totals.get(channel, (None, Counter()))
            totals = totals + self._unsent[channel]
        if term is None or known_in != term:
            return None
        open_visits = Counter((name, entry.label) for (name, _), entry in self._entries[channel].items())
        for name, _, label in [key for key in totals if key[1] == "enter"]:
            totals[name, "exit", label] = max(0, totals[name, "enter", label] - open_visits[name, label])
        inside = {name: zone["inside"] for name, zone in count["zones"].items()}
        rows = ((*key, total) for key, total in totals.items())
        return {**count, **count_body(rows, count["zones"], count["lines"], inside), "term": term}

    def settle(self, channel: str, rows: list[Unsent], totals: Counter[Key], term: int | None) -> None:
        """NATS has taken these rows, and had these totals. `term` is given once earlier hosts have added theirs."""
        settled = _tally(rows)
        with self._lock:
            if rows:
                self.spool.remove(channel, rows[-1].row)
            if not self.spool.oldest(channel, 1):
                self.due.discard(channel)
            self._unsent[channel] -= settled
            self.waiting -= settled.total()
            if term is not None or channel in self._totals:
                self._totals[channel] = self._totals[channel][0] if term is None else term, totals

    def _add(self, channel: str, event: Event, unsent: Unsent) -> None:
        with self._lock:
            self.spool.add(channel, unsent)
            self._unsent[channel][key_of(event)] += 1
            self.waiting += 1
            self.due.add(channel)

    def _add_span(self, name: str, span: Span) -> None:
        with self._lock:
            self.spool.add(span.channel, Unsent(msgspec.json.encode(span), name))
            self.due.add(span.channel)

    def _has_room(self) -> bool:
        was_full, self._is_full = self._is_full, self.waiting >= self._most
        if self._is_full and not was_full:
            log.error("%d events wait for NATS, so newer ones are lost, and their time is not watched", self.waiting)
        return not self._is_full


def _tally(rows: Iterable[Unsent]) -> Counter[Key]:
    return Counter(key_of(body) for row in rows if not isinstance(body := row.body(), Span))


def _goes_on(span: Span, at: float) -> bool:
    return span.until is not None and abs(at - span.until) <= GAP_SECONDS
