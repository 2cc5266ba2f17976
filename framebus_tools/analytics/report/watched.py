"""When each zone and line was watched."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, Self

import numpy as np

from framebus_tools.analytics.report.periods import Periods, Times


class Place(NamedTuple):
    """A zone or a line."""

    channel: str
    name: str
    kind: Literal["zone", "line"]


@dataclass(frozen=True)
class Watched:
    """Intervals that are in order and do not overlap."""

    since: Times
    until: Times

    @classmethod
    def union(cls, spans: list[tuple[float, float]]) -> Self:
        since, until = np.array(sorted(spans), float).reshape(-1, 2).T
        until = np.maximum.accumulate(until)
        breaks = np.flatnonzero(since[1:] > until[:-1])
        return cls(np.append(since[:1], since[breaks + 1]), np.append(until[breaks], until[-1:]))

    def seconds(self, periods: Periods) -> Times:
        """In each period."""
        begun = np.searchsorted(self.since, periods.edges)
        whole = np.append(0.0, np.cumsum(self.until - self.since))[begun]
        beyond = np.maximum(np.append(-np.inf, self.until)[begun] - periods.edges, 0)
        before: Times = whole - beyond
        return np.diff(before)

    def gaps(self, periods: Periods) -> Times:
        """A row of the beginnings of the time between the intervals, and a row of the ends. Some may be empty."""
        ends = np.append(periods.since, self.until), np.append(self.since, periods.until)
        return np.array(ends).clip(periods.since, periods.until)


def watched_places(database: sqlite3.Connection, periods: Periods) -> dict[Place, Watched]:
    """When each place was watched. A channel that was down throughout has the places that it had nearest in time."""
    rows = "FROM watched JOIN stretches ON stretches.id = stretch"
    distance = "max(since - :until, :since - until, 0)"
    limits = {"since": periods.since, "until": periods.until}
    places_of = cache(_places_of)
    spans: dict[Place, list[tuple[float, float]]] = defaultdict(list)
    for channel, zones, lines, since, until, _ in database.execute(
        f"""SELECT channel, zones, lines, since, until, 0 {rows} WHERE {distance} = 0
            UNION ALL SELECT channel, zones, lines, since, until, min({distance}) {rows} GROUP BY channel""",
        limits,
    ):
        for place in places_of(channel, zones, lines):
            spans[place] += [] if since is None else [(since, until)]  # it has never sent a frame
    return {place: Watched.union(each) for place, each in spans.items()}


def all_places(database: sqlite3.Connection) -> set[Place]:
    """Those that were ever watched, or were to be."""
    query = "SELECT DISTINCT channel, zones, lines FROM watched JOIN stretches ON stretches.id = stretch"
    return {place for row in database.execute(query) for place in _places_of(*row)}


def _places_of(channel: str, zones: str, lines: str) -> list[Place]:
    return [
        *(Place(channel, name, "zone") for name in json.loads(zones)),
        *(Place(channel, name, "line") for name in json.loads(lines)),
    ]
