"""Takes out of the history what is being counted again."""

import math
import sqlite3
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import datetime

from common.errors import UsageError
from framebus_tools.analytics.history.schema import MISSED, Key, add_to_totals


@dataclass
class Span:
    """A run of frames. `since` and `until` are on the reports' clock; the other two are the frames' `time`."""

    since: float
    until: float
    first_time: float
    last_time: float


def remove_stretch(database: sqlite3.Connection, stretch: int, channel: str) -> Counter[str]:
    """Removes a whole stretch. Returns how many events were removed, by channel."""
    return _Removal(database, stretch, channel, Span(-math.inf, math.inf, -math.inf, math.inf)).apply()


def replace_range(database: sqlite3.Connection, newer: int) -> Counter[str]:
    """Removes what earlier stretches hold of the frames of the stretch `newer`. Returns as `remove_stretch`."""
    extent = "SELECT min(since), max(until), min(first_time), max(last_time) FROM watched WHERE stretch = ?"
    span = Span(*database.execute(extent, [newer]).fetchone())
    earlier = database.execute(
        """SELECT old.id, old.channel FROM stretches new JOIN stretches old USING (origin, epoch)
           WHERE new.id = ? AND old.id < new.id AND old.first_frame <= new.frame AND old.frame >= new.first_frame
           AND EXISTS (SELECT 1 FROM watched WHERE stretch = old.id AND first_time <= ? AND last_time >= ?)""",
        (newer, span.last_time, span.first_time),
    ).fetchall()
    return sum((_Removal(database, stretch, channel, span).apply() for stretch, channel in earlier), Counter())


class _Removal:
    """Removes a span from one stretch.

    A visit that reaches into the span goes whole, because the new count has its own entry and exit for that object.
    """

    def __init__(self, database: sqlite3.Connection, stretch: int, channel: str, span: Span) -> None:
        self._database, self._channel, self._span = database, channel, span
        self._values = {"stretch": stretch, **asdict(span)}
        self._removed: Counter[Key] = Counter()

    def apply(self) -> Counter[str]:
        self._remove_expired()
        self._remove_earlier_visits()
        self._remove_events("time >= :first_time AND coalesce(entered, time) BETWEEN :first_time AND :last_time")
        self._run("DELETE FROM visits WHERE stretch = :stretch AND entered <= :last_time")
        missed = "FROM missed WHERE stretch = :stretch AND time BETWEEN :first_time AND :last_time"
        self._removed[MISSED] += self._run(f"SELECT coalesce(sum(frames), 0) {missed}").fetchone()[0]
        self._run(f"DELETE {missed}")
        self._trim_watched()
        add_to_totals(self._database, self._channel, {key: -total for key, total in self._removed.items() if total})
        self._run(
            """DELETE FROM stretches WHERE id = :stretch
               AND NOT EXISTS (SELECT 1 FROM watched WHERE stretch = :stretch)
               AND NOT EXISTS (SELECT 1 FROM events WHERE stretch = :stretch)
               AND NOT EXISTS (SELECT 1 FROM expired WHERE stretch = :stretch)"""
        )
        return Counter({self._channel: self._removed.total() - self._removed[MISSED]})

    def _run(self, statement: str, **more: object) -> sqlite3.Cursor:
        return self._database.execute(statement, {**self._values, **more})

    def _remove_events(self, condition: str, **more: object) -> set[str]:
        """Returns the types that there were."""
        chosen = f"FROM events WHERE stretch = :stretch AND {condition}"
        sums = self._run(f"SELECT name, what, label, count(*) {chosen} GROUP BY 1, 2, 3", **more)
        removed = {(name, what, label): total for name, what, label, total in sums}
        self._removed.update(removed)
        self._run(f"DELETE {chosen}", **more)
        return {what for _, what, _ in removed}

    def _remove_expired(self) -> None:
        sums = "FROM expired WHERE stretch = :stretch"
        first, last = self._run(f"SELECT min(first_time), max(last_time) {sums}").fetchone()
        if first is None or last < self._span.first_time or first > self._span.last_time:
            return
        if first < self._span.first_time or last > self._span.last_time:
            raise self._refusal()
        for name, what, label, total in self._run(f"SELECT name, what, label, total {sums}"):
            self._removed[name, what, label] += total
        self._run(f"DELETE {sums}")

    def _remove_earlier_visits(self) -> None:
        """Removes the visits that began before the span and reach into it. That of an object lost before it stays."""
        for name, track_id, label, entered in self._run(
            """SELECT name, track_id, label, entered FROM visits WHERE stretch = :stretch AND entered < :first_time
               UNION ALL
               SELECT name, track_id, label, entered FROM events
               WHERE stretch = :stretch AND time >= :first_time AND type = 'exit' AND entered < :first_time
               AND NOT (reason IS 'lost' AND recorded IS NULL AND coalesce(entered + dwell < :first_time, 0))"""
        ).fetchall():
            visit = "time >= :entered AND entered = :entered AND name = :name AND track_id = :track_id"
            types = self._remove_events(visit, name=name, track_id=track_id, entered=entered)
            if "enter" not in types:
                self._remove_expired_entry(name, label, entered, "dwell" in types)

    def _remove_expired_entry(self, name: str, label: str, entered: float, dwell_found: bool) -> None:
        sums = "stretch = :stretch AND name = :name AND label = :label AND last_time >= :entered AND total > 0"
        values = {"name": name, "label": label, "entered": entered}
        if not dwell_found and self._run(f"SELECT 1 FROM expired WHERE what = 'dwell' AND {sums}", **values).fetchone():
            raise self._refusal()
        its_sum = f"what = 'enter' AND first_time <= :entered AND {sums}"
        if self._run(f"UPDATE expired SET total = total - 1 WHERE {its_sum}", **values).rowcount != 1:
            raise self._refusal()
        self._removed[name, "enter", label] += 1

    def _trim_watched(self) -> None:
        overlapping = "FROM watched WHERE stretch = :stretch AND first_time <= :last_time AND last_time >= :first_time"
        self._run(
            f"""INSERT INTO watched
                SELECT NULL, stretch, zones, lines, since, max(since, min(until, :since)), first_time, :just_before
                {overlapping} AND first_time < :first_time
                UNION ALL
                SELECT NULL, stretch, zones, lines, min(until, max(since, :until)), until, :just_after, last_time
                {overlapping} AND last_time > :last_time""",
            just_before=math.nextafter(self._span.first_time, -math.inf),
            just_after=math.nextafter(self._span.last_time, math.inf),
        )
        self._run(f"DELETE {overlapping}")

    def _refusal(self) -> UsageError:
        times = self._run("SELECT min(first_time), max(last_time) FROM expired WHERE stretch = :stretch").fetchone()
        first, last = (datetime.fromtimestamp(time).astimezone().isoformat(timespec="seconds") for time in times)
        return UsageError(
            f"cannot replace the counts of {self._channel}: retention has left only the sum of its events from {first} "
            f"to {last}, and these results cover part of them. Recount all of that time, or use another --state"
        )
