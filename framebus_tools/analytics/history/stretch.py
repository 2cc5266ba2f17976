"""An unbroken run of one epoch's frames, as it is written to the history."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence

from framebus import Frame
from framebus_tools.analytics.history.events import Event, count_events, keep_events
from framebus_tools.analytics.history.replacing import Span
from framebus_tools.analytics.history.schema import MISSED, add_to_totals, transaction

GAP_SECONDS = 30.0  # a longer step from one frame to the next was not watched


class Stretch:
    """`row` is its id in `stretches`. With none, only the totals are kept."""

    def __init__(
        self,
        database: sqlite3.Connection,
        channel: str,
        first: Frame,
        row: int | None,
        ended: Callable[["Stretch"], None],
    ) -> None:
        self.row, self._database, self.channel, self._ended = row, database, channel, ended
        self._last, self._names = first, ("[]", "[]")
        self._missed: list[tuple[float, float, int]] = []
        self._begin_span()

    def watch(self, zones: Iterable[str], lines: Iterable[str]) -> None:
        """Names the zones and lines that are in force from the latest frame on."""
        names = as_names(zones), as_names(lines)
        if names != self._names:
            with transaction(self._database):
                if self._steps:
                    self._save_span(beyond=0)
                    self._begin_span()
                self._names, self._saved = names, False
                self.save()

    def extend(self, frame: Frame) -> None:
        before, self._last, self._saved = self._last, frame, False
        span, at = self._span, _at(frame)
        if abs(at - _at(before)) > GAP_SECONDS:
            with transaction(self._database):
                self._save_span(self._interval)
                self._begin_span()
                self.save()
        else:
            self._steps += frame.frame != before.frame
            span.since, span.until = min(span.since, at), max(span.until, at)
            span.first_time, span.last_time = min(span.first_time, frame.time), max(span.last_time, frame.time)

    def add(self, events: Sequence[Event]) -> None:
        """Stores the bodies of `event/` messages of the latest frame, and counts them."""
        if events:
            with transaction(self._database):
                count_events(self._database, self.channel, events)
                if self.row is not None:
                    keep_events(self._database, self.row, self.channel, events)
                self.save()

    def miss(self, frames: int) -> None:
        """Notes frames that were lost just before the latest one."""
        if frames > 0:
            at = _at(self._last)
            if self._missed and int(self._missed[-1][0]) == int(at):  # one row a second
                frames += self._missed.pop()[2]
            self._missed.append((at, self._last.time, frames))
            self._saved = False

    def end(self) -> None:
        with transaction(self._database):
            self.save()
            self._ended(self)

    @property
    def unsaved_misses(self) -> int:
        return sum(frames for *_, frames in self._missed)

    def save(self) -> None:
        """Writes what is only in memory. The caller has a transaction open."""
        if self._saved:
            return
        if self._missed:
            add_to_totals(self._database, self.channel, {MISSED: self.unsaved_misses})
        if self.row is not None:
            last, missed = self._last, [(self.row, *miss, time.time()) for miss in self._missed]
            self._database.executemany("INSERT INTO missed VALUES (?, ?, ?, ?, ?)", missed)
            self._database.execute(
                "UPDATE stretches SET frame = ?, pts = ?, time = ?, recorded = ? WHERE id = ?",
                (last.frame, last.pts, last.time, last.recorded, self.row),
            )
            self._save_span(self._interval)
        self._missed, self._saved = [], True

    @property
    def _interval(self) -> float:
        """The mean time between frames. The last frame stands for that long."""
        return (self._span.until - self._span.since) / self._steps if self._steps else 0.0

    def _begin_span(self) -> None:
        """Starts a row of `watched` at the latest frame."""
        at, moment = _at(self._last), self._last.time
        self._span, self._steps, self._saved = Span(at, at, moment, moment), 0, False
        if self.row is not None:
            self._span_row = self._database.execute("INSERT INTO watched (stretch) VALUES (?)", [self.row]).lastrowid

    def _save_span(self, beyond: float) -> None:
        if self.row is not None:
            span = self._span
            self._database.execute(
                """UPDATE watched SET zones = ?, lines = ?, since = ?, until = ?, first_time = ?, last_time = ?
                   WHERE id = ?""",
                (*self._names, span.since, span.until + beyond, span.first_time, span.last_time, self._span_row),
            )


def as_names(names: Iterable[str]) -> str:
    return json.dumps(sorted(names), ensure_ascii=False)


def _at(frame: Frame) -> float:
    return frame.time if frame.recorded is None else frame.recorded
