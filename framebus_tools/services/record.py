"""`framebus record`: every message as a line of JSON, with its `topic`, and the time at which it was `received`."""

import fcntl
import logging
import math
import os
import time
from collections import deque
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

import msgspec

from common.errors import FramebusError, UsageError
from framebus.messages import KINDS, Message, kind_of, topic
from framebus.stored import RECORDING_NAME
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.settings import ListenSettings, RecordSettings

log = logging.getLogger(__name__)

_FILES_PER_LIMIT = 4  # whole files are deleted, so none may hold more than this share of the megabytes or days


class _Finished(NamedTuple):
    path: Path
    size: int
    modified: float


class Recording:
    """Each line is flushed, and each start opens a new file, so a kill can damage only a file's last line."""

    def __init__(self, settings: RecordSettings) -> None:
        self._folder = Path(settings.output_dir)
        self._most_files = settings.keep or math.inf
        self._most_bytes = (settings.keep_mb or math.inf) * 1e6
        self._most_seconds = (settings.keep_days or math.inf) * 86_400
        self._file_bytes = min(settings.rotate_mb * 1e6, self._most_bytes / _FILES_PER_LIMIT)
        self._file: BinaryIO | None = None
        self._begun, self._number = 0.0, 0
        self._scan()

    def write(self, message: Message, now: float) -> None:
        head = {"topic": topic(kind_of(message), message.channel).decode(), "received": now}
        line = msgspec.json.encode({**head, **message.raw}) + b"\n"
        file = self._file or self._begin(now)
        while self._finished and (
            len(self._finished) >= self._most_files or self._bytes + file.tell() + len(line) > self._most_bytes
        ):
            self._delete(self._finished.popleft())
        file.write(line)
        file.flush()
        if file.tell() >= self._file_bytes:
            self.close()

    def expire(self, now: float) -> None:
        """A file's age is that of its last line."""
        if abs(now - self._begun) >= self._most_seconds / _FILES_PER_LIMIT:
            self.close()
        for old in [item for item in self._finished if now - item.modified > self._most_seconds]:
            self._finished.remove(old)
            self._delete(old)

    def close(self) -> None:
        if file := self._file:
            self._file = None
            with file:
                os.fsync(file.fileno())
                status = os.fstat(file.fileno())
            self._finished.append(_Finished(Path(file.name), status.st_size, status.st_mtime))
            self._bytes += status.st_size

    def _begin(self, now: float) -> BinaryIO:
        """Files are numbered, so that their order holds when the clock is set back."""
        self._scan()
        self._number, self._begun = self._number + 1, now
        name = f"{self._number:08}_{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%S}Z.jsonl"
        self._file = (self._folder / name).open("xb")
        return self._file

    def _scan(self) -> None:
        self._finished: deque[_Finished] = deque()
        for name in sorted(filter(RECORDING_NAME.fullmatch, os.listdir(self._folder))):
            self._number = max(self._number, int(name.partition("_")[0]))
            with suppress(FileNotFoundError):
                status = (self._folder / name).stat()
                self._finished.append(_Finished(self._folder / name, status.st_size, status.st_mtime))
        self._bytes = sum(item.size for item in self._finished)

    def _delete(self, old: _Finished) -> None:
        old.path.unlink(missing_ok=True)
        self._bytes -= old.size


def serve(listen: ListenSettings, settings: RecordSettings) -> NoReturn:
    folder = Path(settings.output_dir)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the process exits
        kinds = [kind for kind in KINDS if kind != "preview" or settings.previews]
        with subscribed(listen, kinds) as subscriber, closing(Recording(settings)) as recording:
            log.info("recording to %s", folder)
            while True:
                recording.expire(time.time())
                for message in messages_for(subscriber, 1):
                    recording.write(message, time.time())
    except BlockingIOError:
        raise UsageError(f"another recorder is writing to {folder}") from None
    except OSError as error:
        raise FramebusError(f"cannot write to {folder}: {error.strerror}") from None
