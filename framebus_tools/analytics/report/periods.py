"""The time that a report covers, cut into hours or days."""

import math
import sqlite3
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from numpy.typing import NDArray

from common.errors import UsageError
from framebus_tools.analytics.history.selection import Selection
from framebus_tools.analytics.report.clock import SECONDS, YEARS, Clock, Unit

Times = NDArray[np.float64]
Counts = NDArray[np.int64]

MAX_ROWS = 2_000_000
_HOURLY_CHART_SECONDS = 4 * 86400
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (YEARS.start, YEARS.stop))


class TooLarge(UsageError):
    """The report is beyond a limit, and one of a shorter time would not be."""


@dataclass(frozen=True)
class Question:
    clock: Clock
    by: Unit | None = None
    since: float | None = None
    until: float | None = None
    attribute: str | None = None
    selection: Selection = field(default_factory=Selection)

    @property
    def is_for_totals(self) -> bool:
        return self.by is None and self.since is None and self.until is None


@dataclass(frozen=True)
class Periods:
    """Period `i` is from `edges[i]` up to `edges[i + 1]`. The first one's `start` may be before `--since`."""

    starts: list[float]
    edges: Times

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def since(self) -> float:
        return float(self.edges[0])

    @property
    def until(self) -> float:
        return float(self.edges[-1])

    @property
    def chart_unit(self) -> Unit:
        """The one that suits a chart of this length."""
        return "hour" if self.until - self.since <= _HOURLY_CHART_SECONDS else "day"

    def index(self, times: Times) -> NDArray[np.intp]:
        """The period of each time: -1 before the first, and `len(self)` after the last."""
        return self.edges.searchsorted(times, "right") - 1

    def sums(self, times: Times, amounts: Times | None = None) -> Counts:
        """How many of the times are in each period, or the sum of their amounts."""
        return np.bincount(self.index(times) + 1, amounts, len(self) + 2)[1:-1].astype(np.int64)


def periods_of(database: sqlite3.Connection, question: Question) -> Periods:
    since, until = _range_of(database, question)
    if since >= until and not question.is_for_totals:
        return Periods([], np.array([since]))
    if question.by is None:
        return Periods([since], np.array([since, until]))
    check_size((until - since) / SECONDS[question.by])
    edges: list[float] = []
    for start in question.clock.starts(question.by, since):
        edges.append(start)
        if start >= until:
            break
    return Periods(
        edges[:-1],
        np.clip(np.array(edges, float), question.since, math.inf if question.until is None else question.until),
    )


def check_size(rows: float) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"the report would pass the limit of {MAX_ROWS:,} rows: use --since and --until, or --by day")


def _range_of(database: sqlite3.Connection, question: Question) -> tuple[float, float]:
    """An end that is not given is the history's own. But live cameras are reported from `--since` until now."""
    since, until, now = question.since, question.until, time.time()
    first, last = _extent(database) or (now, now)
    if until is None:
        _, is_live = database.execute("SELECT max(until), since = first_time FROM watched").fetchone()
        until = last if since is None else max(last, since, now if is_live else since)
    if since is None:
        since = min(first, until)
    if since < _EARLIEST or until > _LATEST:
        raise TooLarge(f"the history has times outside the years {YEARS[0]} to {YEARS[-1]}: use --since and --until")
    return since, until


def _extent(database: sqlite3.Connection) -> tuple[float, float] | None:
    """All the watched time and every event. An event is an instant, so the end is just beyond the last."""
    its_events = "FROM events WHERE (channel, name, what, label) = (t.channel, t.name, t.what, t.label)"
    first, last = database.execute(
        f"""SELECT min(first), max(last) FROM (
                SELECT min(since) AS first, round(max(until), 3) AS last FROM watched
                UNION ALL SELECT min(first_at), max(last_at) + 1e-4 FROM expired
                UNION ALL SELECT (SELECT min(at) {its_events}), (SELECT max(at) {its_events}) + 1e-4 FROM totals t)"""
    ).fetchone()
    return None if first is None else (first, max(first, last))
