"""Sorts the history's events by one attribute, into a temporary table."""

import sqlite3
from functools import cache

import msgspec
from natsort import natsorted

from common.errors import UsageError
from framebus_tools.analytics.report.periods import Periods
from framebus_tools.analytics.report.watched import Place
from infer_node.models.classes import normalised

# A visit's events all go by its last, so that entries and exits pair up in each group. Retention keeps no
# attributes, so the rest of a visit whose entry it has taken has none either.
_GROUPED = """
    CREATE TEMP TABLE grouped AS
    SELECT channel, name, what, label, at, dwell, gone, stretch, label_in(attributes) AS value
    FROM events WHERE type = 'cross'
    UNION ALL
    SELECT channel, name, what, label, at, dwell, gone, stretch,
        CASE WHEN first_value(what) OVER visit = 'enter' THEN label_in(last_value(attributes) OVER visit) END
    FROM events WHERE type != 'cross'
    WINDOW visit AS (
        PARTITION BY stretch, name, track_id, entered ORDER BY rowid
        ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
    )"""
_VALUES = """
    SELECT value FROM grouped WHERE channel = :channel AND name = :name AND label = :label AND value IS NOT NULL
    GROUP BY value HAVING max(at >= :since AND at < :until) OR sum((at < :since) * ((what = 'enter') - (what = 'exit')))
    """


def group_events(database: sqlite3.Connection, attribute: str) -> None:
    """Makes the table `grouped`, in which `value` is the label of that attribute, or null."""
    names: set[str] = set()
    wanted, normalised_name = normalised(attribute), cache(normalised)

    def label_in(stored: str | None) -> str | None:
        names.update(attributes := msgspec.json.decode(stored) if stored else {})
        return next((each["label"] for name, each in attributes.items() if normalised_name(name) == wanted), None)

    database.create_function("label_in", 1, label_in)
    database.execute("DROP TABLE IF EXISTS temp.grouped")
    database.execute(_GROUPED)
    database.execute("CREATE INDEX temp.by_value ON grouped (channel, name, label, value, what, at)")
    if wanted not in map(normalised, names) and database.execute("SELECT 1 FROM events").fetchone():
        known = f"They have: {', '.join(sorted(names)):.300}" if names else "Events get them from a secondary model"
        raise UsageError(f"no stored event has the attribute {attribute}. {known}")


def values_of(database: sqlite3.Connection, periods: Periods, place: Place, label: str) -> list[str]:
    """Those that have an event in the periods, or an object inside as they begin."""
    key = {"channel": place.channel, "name": place.name, "label": label, "since": periods.since, "until": periods.until}
    return natsorted(value for (value,) in database.execute(_VALUES, key))
