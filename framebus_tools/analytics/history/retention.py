"""Deletes old events. Their sums for each quarter of an hour stay in `expired`, for reports and for recounts."""

import sqlite3

from framebus_tools.analytics.history.schema import QUARTER

_STEP = 2000  # rows; deleting them holds the tracker up for some tens of milliseconds
_SUMMED = {"events": ("name, what, label", "1"), "missed": ("'', 'missed', ''", "frames")}


def expire(database: sqlite3.Connection, stored_before: float) -> bool:
    """Takes one bounded step, and says whether more may be due."""
    more = False
    for table, (key, total) in _SUMMED.items():
        due = f"rowid IN (SELECT rowid FROM {table} WHERE stored < ? ORDER BY stored LIMIT {_STEP})"
        database.execute(
            f"""INSERT INTO expired
                SELECT stretch, {key}, CAST(at / {QUARTER} AS INTEGER), {total}, time, time, at, at
                FROM {table} WHERE {due}
                ON CONFLICT DO UPDATE SET total = total + excluded.total,
                    first_time = min(first_time, excluded.first_time), last_time = max(last_time, excluded.last_time),
                    first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at)""",
            [stored_before],
        )
        more |= database.execute(f"DELETE FROM {table} WHERE {due}", [stored_before]).rowcount == _STEP
    return more
