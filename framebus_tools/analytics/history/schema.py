"""The tables of `totals.sqlite`. docs/history.md describes each column."""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from common.errors import UsageError

FILE = "totals.sqlite"
VERSION = 3  # version 1 had only `totals`
QUARTER = 900  # seconds; in every time zone, hours and days begin on a quarter of an hour
SNAPSHOT_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z_(?P<channel>[^/]+)_[0-9a-f]{16}\.jpg")

_TO_VERSION_2 = """
    CREATE TABLE IF NOT EXISTS totals (channel, name, what, label, total, PRIMARY KEY (channel, name, what, label));
    CREATE TABLE migrated AS SELECT * FROM totals;
    CREATE TABLE missed_totals (channel TEXT PRIMARY KEY, total INTEGER);

    CREATE TABLE events (
        id TEXT, channel TEXT, name TEXT, type TEXT, direction TEXT, what TEXT, label TEXT, at REAL,
        track_id INTEGER, box TEXT, epoch TEXT, frame INTEGER, pts REAL, time REAL, recorded REAL,
        dwell REAL, reason TEXT, snapshot TEXT, entered REAL, gone REAL, stretch INTEGER, stored REAL
    );
    CREATE INDEX events_for_reports ON events (channel, name, what, label, at, dwell, gone);
    CREATE INDEX events_by_stretch ON events (stretch, time);
    CREATE INDEX events_by_age ON events (stored);

    CREATE TABLE stretches (
        id INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT, origin TEXT, epoch TEXT,
        first_frame INTEGER, frame INTEGER, pts REAL, time REAL, recorded REAL
    );
    CREATE INDEX stretches_by_channel ON stretches (channel);
    CREATE INDEX stretches_by_epoch ON stretches (origin, epoch);
    CREATE TABLE sources (
        origin TEXT, epoch TEXT, content TEXT, file TEXT, start INTEGER, PRIMARY KEY (origin, epoch)
    );
    CREATE INDEX sources_by_content ON sources (content);
    CREATE INDEX sources_by_file ON sources (file);

    CREATE TABLE watched (
        id INTEGER PRIMARY KEY AUTOINCREMENT, stretch INTEGER, zones TEXT, lines TEXT,
        since REAL, until REAL, first_time REAL, last_time REAL
    );
    CREATE INDEX watched_by_stretch ON watched (stretch);

    CREATE TABLE missed (stretch INTEGER, at REAL, time REAL, frames INTEGER, stored REAL);
    CREATE INDEX missed_by_stretch ON missed (stretch, at);
    CREATE INDEX missed_by_age ON missed (stored);

    CREATE TABLE visits (
        stretch INTEGER, name TEXT, track_id INTEGER, label TEXT, box TEXT, pts REAL, entered REAL,
        PRIMARY KEY (stretch, name, track_id)
    );
    CREATE TABLE expired (
        stretch INTEGER, name TEXT, what TEXT, label TEXT, quarter INTEGER, total INTEGER,
        first_time REAL, last_time REAL, first_at REAL, last_at REAL, PRIMARY KEY (stretch, name, what, label, quarter)
    ) WITHOUT ROWID;
"""
_TO_VERSION_3 = "ALTER TABLE events ADD COLUMN attributes TEXT; ALTER TABLE visits ADD COLUMN attributes TEXT;"

Key = tuple[str, str, str]
"""What a channel's total is of: the zone or line, `enter`, `exit`, `dwell`, `in` or `out`, and the label."""

MISSED: Key = "", "missed", ""


def version_of(database: sqlite3.Connection, path: object) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise UsageError(f"{path} is from a later release of framebus")
    return version


def migrate(database: sqlite3.Connection) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    steps = _TO_VERSION_2 * (version < 2) + _TO_VERSION_3
    database.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {VERSION}; COMMIT;")


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Inside another transaction, it is part of that one."""
    if database.in_transaction:
        yield
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def add_to_totals(database: sqlite3.Connection, channel: str, changes: Mapping[Key, int]) -> None:
    database.executemany(
        "INSERT INTO totals VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET total = total + excluded.total",
        [(channel, *key, change) for key, change in changes.items() if key != MISSED],
    )
    if MISSED in changes:
        database.execute(
            "INSERT INTO missed_totals VALUES (?, ?) ON CONFLICT DO UPDATE SET total = total + excluded.total",
            (channel, changes[MISSED]),
        )
    if any(change < 0 for change in changes.values()):
        database.execute("DELETE FROM totals WHERE channel = ? AND total = 0", [channel])
