"""Reads each channel's latest snapshot from a tracker's folder."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from framebus import Event, Status
from framebus.messages import Message
from framebus_tools.analytics.history.schema import SNAPSHOT_NAME

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 20


class LatestSnapshots:
    """It starts with the snapshots that are in the folder already, since events may have passed while no bridge ran."""

    def __init__(self, folder: str) -> None:
        self._folder, self._failing = Path(folder), False
        self._due: dict[str, str] = {}
        self._earlier: dict[str | None, str] = {}
        with suppress(OSError):  # the tracker may not have made it yet
            self._earlier = {_channel_of(name): name for name in sorted(os.listdir(folder))}

    def note(self, message: Message) -> None:
        if isinstance(message, Status) and message.channel in self._earlier:
            self._due.setdefault(message.channel, self._earlier.pop(message.channel))
        elif isinstance(message, Event) and message.snapshot and _channel_of(message.snapshot) == message.channel:
            self._due[message.channel] = message.snapshot
            self._earlier.pop(message.channel, None)

    def read(self) -> Iterator[tuple[str, bytes]]:
        """Each channel that has a new snapshot, with its JPEG."""
        due, self._due = self._due, {}
        for channel, name in due.items():
            try:
                if (self._folder / name).stat().st_size > MAX_BYTES:
                    raise OSError(0, f"it is larger than {MAX_BYTES >> 20} MB")
                yield channel, (self._folder / name).read_bytes()
                self._failing = False
            except OSError as error:
                if not self._failing:
                    advice = "--snapshots must be the tracker's folder"
                    log.warning("cannot read %s (%s): %s", self._folder / name, error.strerror, advice)
                self._failing = True


def _channel_of(file_name: str) -> str | None:
    return match["channel"] if (match := SNAPSHOT_NAME.fullmatch(file_name)) else None
