"""`framebus record`: every message as a line of JSON, with its `topic`, and the time at which it was `received`."""

import fcntl
import logging
import os
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import NoReturn

import msgspec

from common.errors import FramebusError, UsageError
from framebus.messages import KINDS, Message, kind_of, topic
from framebus_tools.services.listening import all_messages, subscribed
from framebus_tools.settings import ListenSettings, RecordSettings

log = logging.getLogger(__name__)

_RECORDING_NAME = re.compile(r"(\d{8})_\d{8}T\d{6}Z\.jsonl")


def serve(listen: ListenSettings, settings: RecordSettings) -> NoReturn:
    """Each line is flushed, and each start opens a new file, so a kill can damage only a file's last line."""
    folder = Path(settings.output_dir)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the process exits
        with subscribed(listen, [kind for kind in KINDS if kind != "preview" or settings.previews]) as subscriber:
            log.info("recording to %s", folder)
            messages = all_messages(subscriber)
            while True:
                _write_file(folder, next(messages), messages, settings)
    except BlockingIOError:
        raise UsageError(f"another recorder is writing to {folder}") from None
    except OSError as error:
        raise FramebusError(f"cannot write to {folder}: {error.strerror}") from None


def _write_file(folder: Path, first: Message, more: Iterable[Message], settings: RecordSettings) -> None:
    """Files are numbered, so that their order holds when the clock is set back."""
    earlier = sorted(name for name in os.listdir(folder) if _RECORDING_NAME.fullmatch(name))
    number = int(earlier[-1].partition("_")[0]) + 1 if earlier else 1
    with (folder / f"{number:08}_{datetime.now(UTC):%Y%m%dT%H%M%S}Z.jsonl").open("xb") as file:
        for name in earlier[: max(0, len(earlier) + 1 - settings.keep)] if settings.keep else ():
            (folder / name).unlink(missing_ok=True)
        for message in chain([first], more):
            head = {"topic": topic(kind_of(message), message.channel).decode(), "received": time.time()}
            file.write(msgspec.json.encode({**head, **message.raw}) + b"\n")
            file.flush()
            if file.tell() >= settings.rotate_mb * 1e6:
                break
        os.fsync(file.fileno())
