"""`framebus replay`: a recording, or what `framebus run` printed as JSON Lines, published again."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from common.errors import UsageError
from common.publish.lossless import LosslessPublisher
from common.publish.publisher import Publisher
from framebus import stored
from framebus.messages import Frame, kind_of
from framebus_tools.analytics.stored_files import reading
from framebus_tools.settings import PublishSettings, ReplaySettings

_FIRST_PAUSE = 0.04
_LONGEST_PAUSE = 10.0  # a longer one is a time when nothing was recorded


class _Timed(NamedTuple):
    clock: object  # names the clock of `moment`: each opening of a video file has its own
    moment: float
    kind: str
    message: dict[str, Any]


def serve(paths: Sequence[Path], publish: PublishSettings, settings: ReplaySettings) -> None:
    stored.log.addFilter(_once())
    with LosslessPublisher(publish.publish, publish.secret_key, publish.allowed_keys, settings.patience) as publisher:
        play(paths, publisher, settings)


def play(paths: Sequence[Path], publisher: Publisher, settings: ReplaySettings) -> None:
    due = alive_due = 0.0
    for repeat in count() if settings.loop else [0]:
        kind = None
        for pause, kind, message in _paced(_read(paths)):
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
        if kind is None:
            raise UsageError(f"there is no message in {', '.join(map(str, paths))}")


def _paced(entries: Iterable[_Timed]) -> Iterator[tuple[float, str, dict[str, Any]]]:
    """Each message with the pause before it. Where several clocks run, the one that is furthest on sets the pace."""
    now = 0.0
    clocks: dict[object, tuple[float, float]] = {}  # each one's last moment, and what that is in our time
    for clock, moment, kind, message in entries:
        before, ours = clocks.get(clock, (moment, now if clocks else _FIRST_PAUSE))
        ours += min(max(0.0, moment - before), _LONGEST_PAUSE)
        clocks[clock] = moment, ours
        yield max(0.0, ours - now), kind, message
        now = max(now, ours)


def _read(paths: Sequence[Path]) -> Iterator[_Timed]:
    with reading():
        for file in [file for path in paths for file in stored.files_in(path)]:
            for message, received in stored.entries(file):
                kind, raw = kind_of(message), dict(message.raw)
                if received is not None:
                    yield _Timed("unix", received, kind, raw)
                elif isinstance(message, Frame) and message.file is not None and message.pts is not None:
                    yield _Timed((message.channel, message.epoch), message.pts, kind, raw)  # `run` outpaces a file
                elif isinstance(message, Frame):
                    yield _Timed("unix", message.time, kind, raw)
                else:
                    yield _Timed("none", 0.0, kind, raw)


def _once() -> Callable[[logging.LogRecord], bool]:
    """A filter, so that --loop does not repeat a file's warning each time round."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        known = record.getMessage() in seen
        seen.add(record.getMessage())
        return not known

    return is_new
