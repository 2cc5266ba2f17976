"""Deletes old events. Their sums stay in `expired`, so that a recount can still take them out of the totals."""

import sqlite3

_STEP = 2000  # rows; deleting them holds the tracker up for some tens of milliseconds
_SUMMED = {"events": "name, coalesce(direction, type), label, 1", "missed": "'', 'missed', '', frames"}


def expire(database: sqlite3.Connection, stored_before: float) -> bool:
    """Takes one bounded step, and says whether more may be due."""
    more = False
    for table, columns in _SUMMED.items():
        due = f"rowid IN (SELECT rowid FROM {table} WHERE stored < ? ORDER BY stored LIMIT {_STEP})"
        database.execute(
            f"""INSERT INTO expired SELECT stretch, {columns}, time, time, at, at FROM {table} WHERE {due}
                ON CONFLICT DO UPDATE SET total = total + excluded.total,
                    first_time = min(first_time, excluded.first_time), last_time = max(last_time, excluded.last_time),
                    first_at = min(first_at, excluded.first_at), last_at = max(last_at, excluded.last_at)""",
            [stored_before],
        )
        more |= database.execute(f"DELETE FROM {table} WHERE {due}", [stored_before]).rowcount == _STEP
    return more
