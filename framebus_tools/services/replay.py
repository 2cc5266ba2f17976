"""`framebus replay`: a recording, or what `framebus run` printed as JSON Lines, published again."""

import base64
import json
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgpack

from common.errors import UsageError
from common.publish.publisher import Publisher
from framebus.messages import KINDS, check_channel, parse
from framebus_tools.settings import ReplaySettings

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 16 << 20
_FIRST_PAUSE = 0.04
_LONGEST_PAUSE = 10.0  # a longer one is a time when nothing was recorded

Entry = tuple[object, float, str, dict[str, Any]]
"""By which clock, when, which kind of message, and its map."""


def play(paths: Sequence[Path], publisher: Publisher, settings: ReplaySettings) -> None:
    files = [file for path in paths for file in (sorted(path.glob("[!.]*.jsonl")) if path.is_dir() else [path])]
    due = alive_due = 0.0
    for repeat in count() if settings.loop else [0]:
        for pause, kind, message in _paced(entry for file in files for entry in _read(file)):
            if settings.wait_for_subscriber and not due:
                publisher.wait_for_subscriber()
            due = (due or time.monotonic()) + pause / settings.speed
            while (now := time.monotonic()) < due or now >= alive_due:
                if now >= alive_due:
                    publisher.read_subscriptions()
                    publisher.publish_alive()
                    alive_due = now + 1
                time.sleep(max(0.0, min(due, alive_due) - now))
            for key in {"epoch", "id"} & message.keys() if repeat else ():  # a repeat is a new opening of the source
                message[key] = f"{message[key]}+{repeat}"
            publisher.publish(kind, message["channel"], message)
        if not due:
            raise UsageError(f"there is no message in {', '.join(map(str, paths))}")


def _paced(entries: Iterable[Entry]) -> Iterator[tuple[float, str, dict[str, Any]]]:
    """Each message with the pause before it. Where several clocks run, the one that is furthest on sets the pace."""
    now = 0.0
    clocks: dict[object, tuple[float, float]] = {}  # each one's last moment, and what that is in our time
    for clock, moment, kind, message in entries:
        before, ours = clocks.get(clock, (moment, now if clocks else _FIRST_PAUSE))
        ours += min(max(0.0, moment - before), _LONGEST_PAUSE)
        clocks[clock] = moment, ours
        yield max(0.0, ours - now), kind, message
        now = max(now, ours)


def _read(path: Path) -> Iterator[Entry]:
    """PowerShell saves what it redirects as UTF-16."""
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(4))
        with path.open(encoding=encoding, errors="replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
                try:
                    if line.strip() and (entry := _entry(line)):
                        yield entry
                except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
                    if line.endswith("\n") or len(line) == MAX_LINE_CHARACTERS or not line.startswith('{"'):
                        raise UsageError(f"{path}, line {number} is not a message of framebus, as JSON") from None
                    log.warning("%s: its last line was cut short, and is left out", path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _entry(line: str) -> Entry | None:
    """None for a kind of message that only a later release knows."""
    message = json.loads(line)
    topic, moment = message.pop("topic", "det/"), message.pop("received", None)
    if (kind := topic.partition("/")[0]) not in KINDS:
        return None
    if kind == "preview":
        message["jpeg"] = base64.b64decode(message["jpeg"])
    check_channel(parse([topic.encode(), msgpack.packb(message)]).channel)
    if moment is None and "file" in message and message["pts"] is not None:  # `run` reads a file faster than it plays
        return (message["channel"], message["epoch"]), float(message["pts"]), kind, message
    return None, float(message["time"] if moment is None else moment), kind, message
