"""Opens the history for reading. It writes nothing, not even beside the file, and never holds up a tracker."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from common.errors import FramebusError, UsageError
from common.file_version import file_version
from framebus_tools.analytics.history.schema import FILE, VERSION, migrate, version_of

T = TypeVar("T")


class NoHistory(UsageError):
    """No tracker has written there."""


class History(Protocol):
    def read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        """Calls `read` on the history as it was at one moment. Any thread may."""


@dataclass(frozen=True)
class FolderHistory:
    folder: Path

    def read(self, read: Callable[[sqlite3.Connection], T]) -> T:
        return read_history(self.folder, read)


def read_history(folder: Path, read: Callable[[sqlite3.Connection], T]) -> T:
    """Calls `read` on the history as it was at one moment."""
    path = folder / FILE
    try:
        path = (folder if folder.is_file() else path).resolve(strict=True)
        while True:
            # With no log beside it, nobody has the file open. SQLite would make a log, which only we could write.
            version, idle = file_version(path), not Path(f"{path}-wal").exists()
            try:
                with closing(read_only(path, immutable=idle)) as database:
                    found = _read_snapshot(database, path, read)
                if not idle or file_version(path) == version:
                    return found
            except sqlite3.DatabaseError:  # a tracker that starts meanwhile can make the file seem damaged
                if file_version(path) == version:
                    raise
    except FileNotFoundError:
        raise NoHistory(f"there is no {path}: give the folder that a tracker had as its --state") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise FramebusError(f"cannot read {path}: {error}") from None


def read_only(path: Path, immutable: bool = False) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?mode=ro&immutable={immutable:d}"
    return sqlite3.connect(address, uri=True, isolation_level=None)


def _read_snapshot(database: sqlite3.Connection, path: Path, read: Callable[[sqlite3.Connection], T]) -> T:
    database.executescript("PRAGMA temp_store = MEMORY; BEGIN")
    version = version_of(database, path)
    if version == VERSION:
        return read(database)
    if version == 2:  # it may be too large to copy, and lacks only this
        database.execute("CREATE TEMP VIEW events AS SELECT rowid, *, NULL AS attributes FROM main.events")
        return read(database)
    if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise UsageError(f"{path} is not a history of framebus")
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        database.backup(copy)
        migrate(copy)
        return read(copy)
