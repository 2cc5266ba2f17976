"""Events and spans that NATS has not taken yet, in SQLite, so that they outlast the process."""

import fcntl
import hashlib
import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import msgpack
import msgspec

from common.errors import FramebusError, UsageError
from framebus_tools.analytics.history.events import Event
from framebus_tools.cluster.records import Span

log = logging.getLogger(__name__)

FILE = "unsent.sqlite"
_VERSION = 1
_SCHEMA = f"""
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS identity (id TEXT);
    CREATE TABLE IF NOT EXISTS unsent (
        row INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT, payload BLOB, span TEXT UNIQUE,
        entered_term INTEGER, entered REAL
    );
    CREATE INDEX IF NOT EXISTS unsent_by_channel ON unsent (channel);
    PRAGMA user_version = {_VERSION};
"""


class Unsent(NamedTuple):
    """An event's message, or the record of that `span`. An exit or a dwell has its entry's term and time."""

    payload: bytes
    span: str | None = None
    entered_term: int | None = None
    entered: float | None = None
    row: int = 0

    def body(self) -> Event | Span:
        return msgspec.json.decode(self.payload, type=Span) if self.span else msgpack.unpackb(self.payload)


class Spool:
    """Any thread may use it. A channel's rows are in the order of their arrival. Rows are numbered under its `id`."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self.path, self._lock = database, path, threading.Lock()
        if self._query("PRAGMA user_version")[0][0] > _VERSION:
            raise UsageError(f"{path} is from a later release of framebus")
        database.executescript(_SCHEMA)
        self._query("DELETE FROM identity WHERE NOT EXISTS (SELECT 1 FROM unsent)")  # the file may be a copy
        self._query("INSERT INTO identity SELECT ? WHERE NOT EXISTS (SELECT 1 FROM identity)", secrets.token_hex(6))
        self.id: str = self._query("SELECT id FROM identity")[0][0]
        # A power cut may have undone rows that were sent, and their numbers must not come again.
        self._query("UPDATE sqlite_sequence SET seq = max(seq, ?)", time.time_ns() // 1000)

    def add(self, channel: str, unsent: Unsent) -> None:
        """A span replaces its earlier record."""
        self._query("INSERT OR REPLACE INTO unsent VALUES (NULL, ?, ?, ?, ?, ?)", channel, *unsent[:4])

    def channels(self) -> list[str]:
        return [channel for (channel,) in self._query("SELECT DISTINCT channel FROM unsent")]

    def oldest(self, channel: str, most: int = -1) -> list[Unsent]:
        query = "SELECT payload, span, entered_term, entered, row FROM unsent WHERE channel = ? ORDER BY row LIMIT ?"
        return [Unsent(*row) for row in self._query(query, channel, most)]

    def remove(self, channel: str, last_row: int) -> None:
        self._query("DELETE FROM unsent WHERE channel = ? AND row <= ?", channel, last_row)

    def _query(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            with self._lock:
                return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise FramebusError(f"cannot keep unsent events in {self.path}: {error}") from None


@contextmanager
def open_spool(state: str | None, cache: Path, servers: Iterable[str]) -> Iterator[Spool]:
    """In `state`, or else in a free one of the cache's folders for these servers, best one with rows to send."""
    ours = cache / "unsent" / hashlib.sha256(",".join(sorted(servers)).encode()).hexdigest()[:12]
    left_over = [] if state else _left_over(cache / "unsent")
    spare = chain((folder for folder in left_over if folder.parent == ours), (ours / str(each) for each in count()))
    with ExitStack() as stack:
        for folder in [Path(state)] if state else spare:
            with suppress(BlockingIOError):
                spool = stack.enter_context(_opened(folder))
                break
        else:
            raise UsageError(f"another host is using {state}: give each its own --state")
        for other in set(left_over) - {folder}:
            log.warning("unsent events wait in %s: a host with that as its --state sends them", other)
        yield spool


@contextmanager
def _opened(folder: Path) -> Iterator[Spool]:
    """Raises BlockingIOError if another host has it."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context((folder / "unsent.lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            database = sqlite3.connect(folder / FILE, isolation_level=None, check_same_thread=False)
            spool = Spool(stack.enter_context(closing(database)), folder / FILE)
        except BlockingIOError:
            raise
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise UsageError(f"cannot keep unsent events in {folder}: {cause}. Give another --state") from None
        yield spool


def _left_over(root: Path) -> list[Path]:
    """The folders with rows that no host is sending."""
    folders = []
    for file in sorted(root.glob(f"*/*/{FILE}")):
        with suppress(BlockingIOError, FramebusError), _opened(file.parent) as spool:
            folders += [file.parent] * bool(spool.channels())
    return folders
