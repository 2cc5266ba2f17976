"""The store behind `--state`: totals, every event, and the time that was watched.

It is in SQLite, so a killed process cannot leave it half written, and others can read it meanwhile.
"""

import fcntl
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from common.errors import FramebusError, UsageError
from framebus import Frame
from framebus_tools.analytics.history.events import close_visits
from framebus_tools.analytics.history.reading import read_only
from framebus_tools.analytics.history.replacing import remove_stretch, replace_range
from framebus_tools.analytics.history.retention import expire
from framebus_tools.analytics.history.schema import FILE, VERSION, migrate, transaction, version_of
from framebus_tools.analytics.history.sources import FileAnalysis, register, stretches_like
from framebus_tools.analytics.history.stretch import Stretch, as_names

log = logging.getLogger(__name__)

_IN_USE = "another tracker is using it"
_LAST_EXPIRY_SECONDS = 1.0


class Store:
    def __init__(self, database: sqlite3.Connection, keeps_history: bool, keep_days: float | None) -> None:
        self._database, self._keeps_history, self._keep_days = database, keeps_history, keep_days
        self._recounting, self._replaced = False, Counter[str]()
        self._open: dict[str, list[Stretch]] = {}
        (self._last_earlier,) = database.execute("SELECT coalesce(max(id), 0) FROM stretches").fetchone()

    def begin(self, channel: str, first: Frame, source: str | None = None, replaces: bool = True) -> Stretch:
        """Starts a stretch that is counted under `channel`. `source` is a hash of its file.

        With that, or in a recount, it replaces what was stored for the same footage, unless `replaces` is false.
        """
        with transaction(self._database):
            row = self._register(channel, first, source, replaces) if self._keeps_history else None
            stretch = Stretch(self._database, channel, first, row, partial(self._ended, replaces))
            stretch.save()
        self._open.setdefault(channel, []).append(stretch)
        return stretch

    def expect(self, channel: str, zones: Iterable[str], lines: Iterable[str]) -> None:
        """Registers a camera, so that reports list it as not watched even if it never sends a frame."""
        with transaction(self._database):
            if not self._database.execute("SELECT 1 FROM stretches WHERE channel = ?", [channel]).fetchone():
                row = self._database.execute("INSERT INTO stretches (channel) VALUES (?)", [channel]).lastrowid
                names = row, as_names(zones), as_names(lines)
                self._database.execute("INSERT INTO watched (stretch, zones, lines) VALUES (?, ?, ?)", names)

    def last_frame(self, origin: str, epoch: str) -> int | None:
        """The number of the latest frame that was counted."""
        query = "SELECT max(frame) FROM stretches WHERE origin = ? AND epoch = ?"
        number: int | None = self._database.execute(query, (origin, epoch)).fetchone()[0]
        return number

    def flush(self) -> None:
        """Call it about every second. It saves the watched time, and takes a step of retention."""
        with transaction(self._database):
            for stretch in self._stretches():
                stretch.save()
            self._expire()

    def close_visits(self) -> list[tuple[str, dict[str, Any]]]:
        """Call it once, after opening. It ends the visits that a kill left open, and returns (channel, exit)."""
        with transaction(self._database):
            return close_visits(self._database)

    def counts(
        self, channel: str, zones: Iterable[str], lines: Iterable[str], inside: Mapping[str, int]
    ) -> dict[str, Any]:
        """The body of a `count/` message."""
        totals = self._database.execute("SELECT name, what, label, total FROM totals WHERE channel = ?", [channel])
        body = count_body(totals, zones, lines, inside)
        saved = self._database.execute("SELECT total FROM missed_totals WHERE channel = ?", [channel])
        missed = sum(total for (total,) in saved) + sum(each.unsaved_misses for each in self._open.get(channel, ()))
        return body | {"missed": missed} if missed else body

    @contextmanager
    def recounting(self) -> Iterator[None]:
        """One transaction, in which a stretch that ends replaces what was stored before for the same frames."""
        self.flush()
        outer, self._open, self._recounting = self._open, {}, True
        try:
            with transaction(self._database):
                yield
                for stretch in self._stretches():
                    stretch.end()
        finally:
            self._open, self._recounting = outer, False

    def finish(self) -> None:
        """Saves what is open. Retention gets a moment more, or a series of short runs would never catch up."""
        self.flush()
        if self._replaced:
            log.info(
                "earlier events that were replaced: %s", ", ".join(f"{n} of {c}" for c, n in self._replaced.items())
            )
        deadline, more = time.monotonic() + _LAST_EXPIRY_SECONDS, True
        while more and time.monotonic() < deadline:
            with transaction(self._database):
                more = self._expire()

    def _expire(self) -> bool:
        if self._keep_days is None or self._recounting:
            return False
        return expire(self._database, time.time() - self._keep_days * 86400)

    def _stretches(self) -> list[Stretch]:
        return [stretch for stretches in self._open.values() for stretch in stretches]

    def _register(self, channel: str, first: Frame, source: str | None, replaces: bool) -> int | None:
        if source or first.file:
            analysis = register(self._database, FileAnalysis.of(channel, first, source))
            if replaces and (source or self._recounting):
                self._remove_others(analysis)
        return self._database.execute(
            "INSERT INTO stretches (channel, origin, epoch, first_frame) VALUES (?, ?, ?, ?)",
            (channel, first.channel, first.epoch, first.frame),
        ).lastrowid

    def _remove_others(self, analysis: FileAnalysis) -> None:
        for row, other in stretches_like(self._database, analysis):
            if row <= self._last_earlier:
                if analysis.replaces(other):
                    self._replaced += remove_stretch(self._database, row, other.channel)
            elif self._recounting and analysis.repeats(other) and all(row != each.row for each in self._stretches()):
                log.warning("%s is in these results twice, and counts once", analysis.file)
                remove_stretch(self._database, row, other.channel)

    def _ended(self, replaces: bool, stretch: Stretch) -> None:
        if stretch in (stretches := self._open.get(stretch.channel, [])):
            stretches.remove(stretch)
            if not stretches:
                del self._open[stretch.channel]
            if replaces and self._recounting and stretch.row is not None:
                self._replaced += replace_range(self._database, stretch.row)


def count_body(
    totals: Iterable[tuple[str, str, str, int]], zones: Iterable[str], lines: Iterable[str], inside: Mapping[str, int]
) -> dict[str, Any]:
    """`totals` has a zone or line, what was counted there, the label and the count."""
    body: dict[str, Any] = {
        "zones": {name: {"enter": 0, "exit": 0, "inside": inside.get(name, 0), "labels": {}} for name in zones},
        "lines": {name: {"in": 0, "out": 0, "labels": {}} for name in lines},
    }
    for name, what, label, total in totals:
        group, pair = (body["lines"], ("in", "out")) if what in ("in", "out") else (body["zones"], ("enter", "exit"))
        if name in group and what != "dwell":
            group[name][what] += total
            group[name]["labels"].setdefault(label, dict.fromkeys(pair, 0))[what] = total
    return body


@contextmanager
def open_store(folder: str | None, keep_days: float | None = None) -> Iterator[Store]:
    """Opens the store in `folder`. With no folder, only the totals are kept, in memory."""
    path = Path(folder, FILE) if folder else ":memory:"
    with ExitStack() as stack:
        try:
            if folder:
                Path(folder).mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context(Path(folder, "tracker.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FramebusError(f"cannot keep the totals in {path}: {_IN_USE}") from None
        except OSError as error:
            raise UsageError(f"cannot keep the totals in {folder}: {error.strerror}") from None
        try:
            database = stack.enter_context(
                closing(sqlite3.connect(path, timeout=2, isolation_level=None, check_same_thread=False))
            )
            version = version_of(database, path)
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000;"
            )
            if version < VERSION:
                migrate(database)
            store = Store(database, bool(folder), keep_days)
            yield store
            store.finish()
            if folder:
                _close_for_readers(database, Path(path))
        except sqlite3.Error as error:
            cause = f"{_IN_USE}, or another program is writing to it" if "locked" in str(error) else error
            raise FramebusError(f"cannot keep the totals in {path}: {cause}") from None


def _close_for_readers(database: sqlite3.Connection, path: Path) -> None:
    """Leaves the `-wal` and `-shm` files, without which a user who may not write here cannot open the database.

    The last connection to close deletes them, unless it is read-only.
    """
    database.executescript("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)")
    with closing(read_only(path)) as last:
        version_of(last, path)
        database.close()
