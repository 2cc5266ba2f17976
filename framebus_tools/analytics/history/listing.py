"""Lists the stored events, newest first."""

import heapq
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from framebus_tools.analytics.history.selection import Selection

_ALWAYS = ("id", "channel", "type", "name", "track_id", "label", "box", "epoch", "frame", "pts", "time")
_OPTIONAL = ("recorded", "dwell", "reason", "direction", "attributes", "snapshot")
_KEY = "channel = ? AND name = ? AND what = ? AND label = ?"


class Position(NamedTuple):
    """An event's place in the order. Events of one frame are in the order in which they were stored."""

    at: float
    row: int = 0


class StoredEvent(NamedTuple):
    position: Position
    message: dict[str, Any]


class Listing:
    """The selected events from `since` up to `until`.

    The only index by time is within one kind of event, so it reads each kind on its own.
    """

    def __init__(
        self, database: sqlite3.Connection, selection: Selection, since: float | None = None, until: float | None = None
    ) -> None:
        self._database = database
        self._since, self._until = -math.inf if since is None else since, math.inf if until is None else until
        self._kinds = [
            (channel, name, what, label)
            for channel, name, what, label in database.execute("SELECT channel, name, what, label FROM totals")
            if selection.has(channel, name, label)
        ]

    def newest_first(self, before: Position | None = None) -> Iterator[StoredEvent]:
        rows = self.rows(_ALWAYS + _OPTIONAL, before)
        return (StoredEvent(Position(*row[:2]), _message(row[2:])) for row in rows)

    def rows(self, columns: Sequence[str], before: Position | None = None) -> Iterable[tuple[Any, ...]]:
        """Newest first. Each has the two fields of its position, and then those columns."""
        at, row = min(Position(self._until), before or Position(math.inf))
        query = f"""SELECT at, rowid, {", ".join(columns)} FROM events
                    WHERE {_KEY} AND at BETWEEN ? AND ? AND (at < ? OR rowid < ?) ORDER BY at DESC, rowid DESC"""
        kinds = (self._database.execute(query, (*kind, self._since, at, at, row)) for kind in self._kinds)
        return heapq.merge(*kinds, reverse=True)

    def count(self) -> int:
        return self._sum(f"SELECT count(*) FROM events WHERE {_KEY} AND at >= ? AND at < ?")

    def count_expired(self) -> int:
        """Counts the events that retention has deleted. Reports still include them."""
        sums = "stretches CROSS JOIN expired ON stretch = id"
        return self._sum(f"SELECT total(total) FROM {sums} WHERE {_KEY} AND first_at >= ? AND first_at < ?")

    def _sum(self, query: str) -> int:
        rows = (self._database.execute(query, (*kind, self._since, self._until)).fetchone() for kind in self._kinds)
        return int(sum(total for (total,) in rows))


def _message(row: tuple[Any, ...]) -> dict[str, Any]:
    pairs = zip(_ALWAYS + _OPTIONAL, row, strict=True)
    message = {key: value for key, value in pairs if value is not None or key in _ALWAYS}
    return message | {key: msgspec.json.decode(message[key]) for key in ("box", "attributes") if key in message}
