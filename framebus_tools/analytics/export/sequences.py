"""Sorts results into sequences. A recording mixes its channels, so they wait in a temporary database on disk."""

import logging
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import cast

import msgpack

from common.errors import FramebusError, UsageError
from framebus import Detection, Frame, stored
from framebus.detection import detection_from
from framebus.messages import parse
from framebus_tools.analytics.export.details import Details
from framebus_tools.analytics.stored_files import reading
from framebus_tools.analytics.tracked_frames import is_tracked

log = logging.getLogger(__name__)

_SCHEMA = "PRAGMA journal_mode = OFF; CREATE TABLE frames (sequence, frame, body, UNIQUE (sequence, frame))"


@dataclass
class Sequence:
    """The frames of one video, one folder of images, or one connection to a camera.

    Attributes:
        place: Its results file, or the folder that a recorder spread it over.
        files: The video or the images, as the results name them.
        read_at: The Unix time at which its last frame was read.
    """

    place: Path
    channel: str
    is_video: bool
    _database: sqlite3.Connection
    _number: int
    files: set[str] = field(default_factory=set)
    has_ids: bool = False
    read_at: float = 0.0
    details: Details = field(default_factory=Details)

    @cached_property
    def source(self) -> str:
        """Its one file, or the folder that holds them all. A camera has none."""
        return os.path.commonpath([*map(os.path.abspath, self.files)]) if len(self.files) > 1 else "".join(self.files)

    @cached_property
    def name(self) -> str:
        if not self.files:
            return self.channel
        path = PurePath(self.source)
        return path.stem if len(self.files) == 1 else (path.parent if path.name == "img1" else path).name  # MOT's own

    def __len__(self) -> int:
        (count,) = self._database.execute("SELECT count(*) FROM frames WHERE sequence = ?", [self._number]).fetchone()
        return int(count)

    def __iter__(self) -> Iterator[Frame]:
        """In order, each once."""
        rows = self._database.execute("SELECT body FROM frames WHERE sequence = ? ORDER BY frame", [self._number])
        return (cast(Frame, parse([b"det/", body])) for (body,) in rows)

    def add(self, frame: Frame) -> None:
        tracked = is_tracked(frame)
        on_repeat = "REPLACE" if tracked else "IGNORE"  # a recorder may have heard both the node and its tracker
        row = self._number, frame.frame, msgpack.packb(frame.raw)
        self._database.execute(f"INSERT OR {on_repeat} INTO frames VALUES (?, ?, ?)", row)
        self.has_ids, self.read_at = self.has_ids or tracked, max(self.read_at, frame.time)
        self.details.note(all_objects(frame))
        if frame.file:
            self.files.add(frame.file)


@contextmanager
def sequences_in(files: list[Path], channels: Collection[str]) -> Iterator[list[Sequence]]:
    """With no `channels`, those of every channel. Every line is read and checked first."""
    try:
        with closing(sqlite3.connect("")) as database:  # it has no name, so it never outlives the process
            database.executescript(_SCHEMA)
            with reading():
                sequences = _sorted(files, channels, database)
            yield sequences
    except sqlite3.OperationalError as error:
        raise FramebusError(f"cannot sort the results on disk ({error}): set TMPDIR to a larger disk") from None


def all_objects(frame: Frame) -> list[Detection]:
    """The frame's objects, also those that a tracker gave no id."""
    return [*frame.objects, *map(detection_from, frame.raw.get("untracked", ()))]


def is_image(frame: Frame) -> bool:
    return frame.pts is None and bool(frame.file)


def _sorted(files: list[Path], channels: Collection[str], database: sqlite3.Connection) -> list[Sequence]:
    found: dict[object, Sequence] = {}
    heard: set[str] = set()
    added = 0
    dozed: set[str] = set()
    for file in files:
        place = file.parent if stored.RECORDING_NAME.fullmatch(file.name) else file
        for frame in stored.read(file):
            heard.add(frame.channel)
            if not channels or frame.channel in channels:
                video = None if is_image(frame) else frame.file
                if (key := (place, frame.channel, frame.epoch, video)) not in found:
                    found[key] = Sequence(place, frame.channel, bool(video), database, len(found))
                found[key].add(frame)
                added += 1
                if frame.dozing:
                    dozed.add(frame.channel)
    if not heard:
        raise UsageError(f"there is no frame to export in {files[0]}{' or the other files' * (len(files) > 1)}")
    if missing := [name for name in channels if name not in heard]:
        raise UsageError(f"the results have no channel {missing[0]}, only {', '.join(sorted(heard)):.200}")
    if repeats := added - sum(map(len, found.values())):
        log.info("%d of the lines repeat a frame, which is exported once", repeats)
    if dozed:
        names = ", ".join(sorted(dozed))
        log.warning(
            "where a channel dozed, it has only key frames, most with an earlier frame's objects: %.200s", names
        )
    return list(found.values())
