"""Event totals for each zone and line. They are in SQLite, so a killed process cannot leave them half written."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from common.errors import FramebusError, UsageError
from framebus_tools.analytics.crossings import RuleEvent
from framebus_tools.site.shapes import Shapes

VERSION = 1
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS totals (channel, name, what, label, total, PRIMARY KEY (channel, name, what, label));
    PRAGMA user_version = {VERSION};
"""


class Totals:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, channel: str, event: RuleEvent) -> None:
        key = channel, event.name, event.direction or event.type, event.item.label
        self._database.execute(
            "INSERT INTO totals VALUES (?, ?, ?, ?, 1) ON CONFLICT DO UPDATE SET total = total + 1", key
        )

    def of(self, channel: str, shapes: Shapes, inside: Counter[str]) -> dict[str, object]:
        """The body of a `count/` message."""
        zones: dict[str, Any] = {n: {"enter": 0, "exit": 0, "inside": inside[n], "labels": {}} for n in shapes.zones}
        lines: dict[str, Any] = {name: {"in": 0, "out": 0, "labels": {}} for name in shapes.lines}
        rows = self._database.execute("SELECT name, what, label, total FROM totals WHERE channel = ?", [channel])
        for name, what, label, total in rows:
            group, pair = (lines, ("in", "out")) if what in ("in", "out") else (zones, ("enter", "exit"))
            if name in group:
                group[name][what] += total
                group[name]["labels"].setdefault(label, dict.fromkeys(pair, 0))[what] = total
        return {"zones": zones, "lines": lines}


@contextmanager
def open_totals(folder: str | None) -> Iterator[Totals]:
    """Opens the totals in `folder`. With no folder, they are kept only in memory."""
    path = Path(folder, "totals.sqlite") if folder else ":memory:"
    try:
        if folder:
            Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot keep the totals in {folder}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(path, timeout=1, isolation_level=None)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise UsageError(f"{path} is from a later release of framebus")
            database.executescript(_SCHEMA)
            yield Totals(database)
    except sqlite3.Error as error:
        cause = "another tracker is using it" if "locked" in str(error) else error
        raise FramebusError(f"cannot keep the totals in {path}: {cause}") from None
