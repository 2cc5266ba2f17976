"""What the history page shows. It is read at one moment, so the charts and the list agree."""

import math
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from natsort import natsorted

from framebus_tools.analytics.history.listing import Listing
from framebus_tools.analytics.history.selection import Selection
from framebus_tools.analytics.report.counting import PlaceCounts, make_report
from framebus_tools.analytics.report.periods import MAX_ROWS, Periods, Question, TooLarge, periods_of
from framebus_tools.analytics.report.watched import all_places
from framebus_tools.services.view.history.query import Query, as_before

EVENTS_PER_PAGE, CHARTS_PER_PAGE = 50, 4
TOO_LARGE = f"the counts would pass the limit of {MAX_ROWS:,} rows: choose a shorter time, or one camera"
_PENDING_SECONDS = 30  # the time since a camera's latest frame counts as watched only when the next one comes


def choices(database: sqlite3.Connection, channels: Collection[str], chosen: Selection) -> dict[str, list[str]]:
    """What each filter offers. The zones, lines and labels are those of the chosen camera."""
    counted = database.execute("SELECT DISTINCT channel, name, label FROM totals").fetchall()
    places = [place[:2] for place in (*counted, *all_places(database))]
    return {
        "channel": _ordered(channel for channel, _ in places if Selection(channels).has_channel(channel)),
        "name": _ordered(name for channel, name in places if chosen.has_channel(channel)),
        "label": _ordered(label for channel, name, label in counted if chosen.has_place(channel, name)),
    }


def events(database: sqlite3.Connection, query: Query, has_snapshot: Callable[[str], bool]) -> dict[str, Any]:
    """`older` is the `before` of the next page."""
    listing = Listing(database, query.question.selection, query.question.since, query.question.until)
    found = list(islice(listing.newest_first(query.before), EVENTS_PER_PAGE + 1))
    shown = found[:EVENTS_PER_PAGE]
    return {
        "total": listing.count(),
        "expired": listing.count_expired(),
        "older": as_before(shown[-1].position) if len(found) > len(shown) else None,
        "items": [
            message | {"at": position.at, "has_snapshot": has_snapshot(message.get("snapshot", ""))}
            for position, message in shown
        ],
    }


def charts(database: sqlite3.Connection, question: Question, page: int) -> dict[str, Any]:
    """A chart for each zone and line: by hour, or by day for a long time."""
    try:
        whole = periods_of(database, replace(question, by=None))
        report = make_report(database, replace(question, by=whole.chart_unit))
    except TooLarge:
        return {"by": "hour", "edges": [], "warnings": [f"No charts: {TOO_LARGE}."], "total": 0, "items": []}
    places = report.places if report.periods else []
    first = (min(page, math.ceil(len(places) / CHARTS_PER_PAGE) or 1) - 1) * CHARTS_PER_PAGE
    return {
        "by": report.question.by,
        "edges": report.periods.edges.tolist(),
        "warnings": report.warnings,
        "total": len(places),
        "first": first,
        "per_page": CHARTS_PER_PAGE,
        "items": [_chart(each, report.periods) for each in places[first : first + CHARTS_PER_PAGE]],
    }


def _chart(each: PlaceCounts, periods: Periods) -> dict[str, Any]:
    """Unlike in a report, time that is still to come is not `unwatched`."""
    past = Periods(periods.starts, np.minimum(periods.edges, time.time() - _PENDING_SECONDS))
    return each.place._asdict() | {
        "counts": {what: counts.tolist() for what, counts in each.pair().items()},
        "watched": each.watched.seconds(periods).round(3).tolist(),
        "unwatched": (np.diff(past.edges) - each.watched.seconds(past)).round(3).clip(0).tolist(),
        "missed": each.missed_frames.tolist(),
    }


def _ordered(names: Iterable[str]) -> list[str]:
    return natsorted(sorted(set(names)))
