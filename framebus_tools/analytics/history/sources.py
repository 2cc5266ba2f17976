"""Decides whether two analyses are of the same file, so that the later one replaces the earlier."""

import os
import sqlite3
from dataclasses import astuple, dataclass
from typing import Self

from framebus import Frame

_COLUMNS = "origin, epoch, content, file, start"


@dataclass(frozen=True)
class FileAnalysis:
    """One epoch of a file.

    Attributes:
        channel: The name that it is counted under.
        origin: Its frames' own channel.
        content: A hash. Only a run and its manifest have one.
        file: The path, as it was given.
        start: When it was shot, if that is known.
    """

    channel: str
    origin: str
    epoch: str
    content: str | None
    file: str | None
    start: float | None

    @classmethod
    def of(cls, channel: str, first: Frame, content: str | None) -> Self:
        start = None if first.recorded is None else round(first.recorded - (first.pts or 0))
        return cls(channel, first.channel, first.epoch, content, first.file, start)

    def replaces(self, old: "FileAnalysis") -> bool:
        same_content = self.content is not None and self.content == old.content
        if _series(self.epoch) == _series(old.epoch):  # `--resume` rewrites the results of a camera that was renamed
            return same_content and self.origin != old.origin
        if self.channel != old.channel and not (self.channel + old.channel).isdigit():  # numbers are places in a list
            return False
        if same_content:  # a copy with another name and another time stands for other footage
            return self._name == old._name or self.start == old.start or None in (self.start, old.start)
        if self.file is None or self.file != old.file:
            return False
        if self.start is not None and old.start is not None:
            return self.start == old.start  # it has grown
        return None in (self.content, old.content)

    def repeats(self, old: "FileAnalysis") -> bool:
        """Whether it repeats an analysis of the same command. That is stricter than `replaces`: the user named both."""
        return self.replaces(old) and self.start is not None and (self._name, self.start) == (old._name, old.start)

    @property
    def _name(self) -> str:
        return os.path.basename(self.file or "")


def register(database: sqlite3.Connection, analysis: FileAnalysis) -> FileAnalysis:
    """Stores the analysis, and returns it with what an earlier command knew: its hash, or its first frames."""
    row = database.execute(
        f"""INSERT INTO sources ({_COLUMNS}) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET content = coalesce(excluded.content, content)
            RETURNING {_COLUMNS}""",
        astuple(analysis)[1:],
    ).fetchall()
    return FileAnalysis(analysis.channel, *row[0])


def stretches_like(database: sqlite3.Connection, analysis: FileAnalysis) -> list[tuple[int, FileAnalysis]]:
    """The id and analysis of each stretch that has its content or its path."""
    rows = database.execute(
        f"""SELECT id, channel, {_COLUMNS} FROM sources JOIN stretches USING (origin, epoch)
            WHERE content = ? OR file = ?""",
        (analysis.content, analysis.file),
    )
    return [(stretch, FileAnalysis(*rest)) for stretch, *rest in rows]


def _series(epoch: str) -> str:
    """The repeats of a file that loops are one analysis."""
    return epoch.rpartition("-")[0] or epoch
