"""An unbroken run of one epoch's frames, as it is written to the history."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence

from framebus import Frame
from framebus_tools.analytics.history.events import Event, count_events, keep_events
from framebus_tools.analytics.history.replacing import Span
from framebus_tools.analytics.history.schema import MISSED, add_to_totals, transaction

_JUMP_SECONDS = 300.0  # a step of the clock beyond this was not watched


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
        self._last, self._saved, self._steps = first, False, 0
        self._names = "[]", "[]"
        self._span, self._span_row = _span_of(first), None if row is None else self._new_span_row()
        self._whole = _span_of(first)
        self._first_at = self._span.since  # of the frames that `_steps` counts
        self._missed: list[tuple[float, float, int]] = []

    @property
    def span(self) -> Span:
        """From its first frame to one frame interval beyond its last."""
        return Span(
            self._whole.since, self._whole.until + self._interval, self._whole.first_time, self._whole.last_time
        )

    def watch(self, zones: Iterable[str], lines: Iterable[str]) -> None:
        """Names the zones and lines that are in force from the latest frame on."""
        names = json.dumps(sorted(zones), ensure_ascii=False), json.dumps(sorted(lines), ensure_ascii=False)
        if names != self._names:
            with transaction(self._database):
                if self._span != _span_of(self._last):
                    self._restart_span(self._last, beyond=0)
                self._names, self._saved = names, False
                self.save()

    def extend(self, frame: Frame) -> None:
        at = _at(frame)
        if abs(at - _at(self._last)) > _JUMP_SECONDS:
            with transaction(self._database):
                self._restart_span(frame, self._interval)
                self._first_at, self._steps, self._last = at, 0, frame
                self.save()
        self._steps += frame.frame != self._last.frame
        self._last, self._saved = frame, False
        for span in self._span, self._whole:
            span.since, span.until = min(span.since, at), max(span.until, at)
            span.first_time, span.last_time = min(span.first_time, frame.time), max(span.last_time, frame.time)

    def add(self, events: Sequence[Event]) -> None:
        """Stores the bodies of `event/` messages, and counts them."""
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
        return max(0.0, self._span.until - self._first_at) / self._steps if self._steps else 0.0

    def _new_span_row(self) -> int | None:
        return self._database.execute("INSERT INTO watched (stretch) VALUES (?)", [self.row]).lastrowid

    def _save_span(self, beyond: float) -> None:
        span = self._span
        self._database.execute(
            "UPDATE watched SET zones = ?, lines = ?, since = ?, until = ?, first_time = ?, last_time = ? WHERE id = ?",
            (*self._names, span.since, span.until + beyond, span.first_time, span.last_time, self._span_row),
        )

    def _restart_span(self, frame: Frame, beyond: float) -> None:
        if self.row is not None:
            self._save_span(beyond)
            self._span_row = self._new_span_row()
        self._span, self._saved = _span_of(frame), False


def _at(frame: Frame) -> float:
    return frame.time if frame.recorded is None else frame.recorded


def _span_of(frame: Frame) -> Span:
    return Span(_at(frame), _at(frame), frame.time, frame.time)
