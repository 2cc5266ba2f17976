"""Reads what the history has of one kind of event: the events themselves, and the sums that retention has left."""

import sqlite3
from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from framebus_tools.analytics.history.schema import MISSED, Key
from framebus_tools.analytics.report.periods import Counts, Periods, Times

_KEY = "channel = :channel AND name = :name AND what = :what AND label = :label"
# CROSS fixes the order of the loops. Sums have no attributes.
_EXPIRED = f"FROM stretches CROSS JOIN expired ON stretch = id WHERE :value IS NULL AND {_KEY}"
_WITHIN = "at >= :since AND at < :until"


class Group(NamedTuple):
    """The events whose attribute has this label, or that lack it. See `group_events`."""

    value: str | None


class Series:
    """One channel's events of one zone or line, kind and label: all of them, or a group.

    Attributes:
        expired: For each period, how many events are only in sums.
        has_sums: For each period, whether a sum reaches into it.
        uncertain: How many events are in sums that an edge cuts. They count as before that edge.
    """

    def __init__(
        self, database: sqlite3.Connection, periods: Periods, channel: str, key: Key, group: Group | None = None
    ) -> None:
        self._database, self._periods = database, periods
        name, what, label = key
        self._values = {"channel": channel, "name": name, "what": what, "label": label, "value": group and group.value}
        self._events = f"FROM grouped WHERE value IS :value AND {_KEY}" if group else f"FROM events WHERE {_KEY}"
        if group and group.value is not None:  # it has no sums, and a report may have a group for each number plate
            self.expired, self.has_sums, self.uncertain = (
                np.zeros(len(periods), np.int64),
                np.zeros(len(periods), bool),
                0,
            )
            return
        first, last, total = self._columns(
            f"SELECT first_at, last_at, total {_EXPIRED} AND first_at < :until AND last_at >= :since AND total > 0"
        )
        self.expired = periods.sums(first, total)
        self.has_sums = self.expired + periods.sums(last) > 0
        self.uncertain = int(total[periods.index(first) != periods.index(last)].sum())

    def events(self, *columns: str) -> Times:
        """`at` and the other columns of the events in the periods, in order of time."""
        return self._columns(f"SELECT {', '.join(('at', *columns))} {self._events} AND {_WITHIN} ORDER BY at")

    def before(self) -> int:
        """How many events there were before the first period. Unlike `before_by_stretch`, it reads only the index."""
        return int(
            self._columns(
                f"""SELECT (SELECT count(*) {self._events} AND at < :since)
                         + (SELECT total(total) {_EXPIRED} AND first_at < :since)"""
            ).item()
        )

    def before_by_stretch(self) -> Counter[int]:
        stretches, totals = (
            self._columns(
                f"""SELECT stretch, sum(total) FROM (
                    SELECT stretch, 1 AS total {self._events} AND at < :since
                    UNION ALL SELECT stretch, total {_EXPIRED} AND first_at < :since
                ) GROUP BY stretch"""
            )
            .astype(int)
            .tolist()
        )
        return Counter(dict(zip(stretches, totals, strict=True)))

    def _columns(self, query: str) -> Times:
        rows = self._database.execute(
            query, {**self._values, "since": self._periods.since, "until": self._periods.until}
        )
        return np.fromiter(chain.from_iterable(rows), float).reshape(-1, len(rows.description)).T


class MissedFrames(Series):
    def __init__(self, database: sqlite3.Connection, periods: Periods, channel: str) -> None:
        super().__init__(database, periods, channel, MISSED)

    def counts(self) -> Counts:
        at, frames = self._columns(
            f"SELECT at, frames FROM stretches CROSS JOIN missed ON stretch = id WHERE channel = :channel AND {_WITHIN}"
        )
        return self._periods.sums(at, frames) + self.expired
