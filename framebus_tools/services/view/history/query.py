"""What a request asks of the history. The page has the same parameters in its own address."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from common.errors import UsageError
from framebus_tools.analytics.history.listing import Position
from framebus_tools.analytics.history.selection import Selection
from framebus_tools.analytics.report.clock import Clock
from framebus_tools.analytics.report.periods import Question

_PARAMETERS = ("channel", "name", "label", "range", "since", "until", "timezone", "before", "charts")
_DAYS = {"today": (0, None), "yesterday": (1, 0), "7d": (6, None), "30d": (29, None)}  # since and until, in days ago


class BadQuery(UsageError):
    """The request is at fault, and not the history."""


@dataclass(frozen=True)
class Query:
    """`question` is by hour. `before` and `charts` choose a page of the events, and one of the charts."""

    question: Question
    before: Position | None = None
    charts: int = 1

    @classmethod
    def parse(cls, parameters: Iterable[tuple[str, str]], channels: Collection[str] = ()) -> Self:
        """With `channels`, a request for any other channel is refused."""
        given = _each_once(list(parameters))
        if channel := given.get("channel"):
            if not Selection(channels).has_channel(channel):
                raise BadQuery(f"this view's --channel leaves out the camera {channel!r}")
            channels = [channel]
        clock = _clock(given.get("timezone"))
        selection = Selection(channels, given.get("name"), given.get("label"))
        question = Question(clock, "hour", *_times(given, clock), selection=selection)
        if not re.fullmatch(r"[1-9][0-9]{0,8}", charts := given.get("charts", "1")):
            raise BadQuery("charts must be the number of a page, from 1")
        return cls(question, _position(given["before"]) if "before" in given else None, int(charts))


def as_before(position: Position) -> str:
    return f"{position.at!r}_{position.row}"


def _position(text: str) -> Position:
    if not (match := re.fullmatch(r"(-?\d+\.\d+|-?\d(?:\.\d+)?e[-+]\d+)_(\d{1,18})", text)):
        raise BadQuery("before must be as in the page's link to older events")
    return Position(float(match[1]), int(match[2]))


def _each_once(parameters: list[tuple[str, str]]) -> dict[str, str]:
    """An empty parameter counts as left out."""
    for name, times in Counter(name for name, _ in parameters).items():
        if name not in _PARAMETERS:
            raise BadQuery(f"there is no parameter {name!r}. There are: {', '.join(_PARAMETERS)}")
        if times > 1:
            raise BadQuery(f"give {name} only once")
    return {name: value for name, value in parameters if value}


def _clock(zone: str | None) -> Clock:
    try:
        return Clock.named(zone)
    except UsageError:
        raise BadQuery(f"the timezone {zone!r} is not known. It must be one such as Europe/Berlin or UTC") from None


def _times(given: dict[str, str], clock: Clock) -> tuple[float | None, float | None]:
    if not given.keys() & {"since", "until"}:
        return _range(given.get("range", "24h"), clock)
    if "range" in given:
        raise BadQuery("give either range, or since and until")
    try:
        since, until = (clock.parse(given[name], name) if name in given else None for name in ("since", "until"))
    except UsageError as error:
        raise BadQuery(str(error)) from None
    if since is not None and until is not None and since >= until:
        raise BadQuery("the start (since) must be before the end (until)")
    return since, until


def _range(name: str, clock: Clock) -> tuple[float | None, float | None]:
    """A named range's start and end. It starts at a whole hour or day."""
    now = time.time()
    if name == "all":
        return None, None
    if name == "24h":
        return next(clock.starts("hour", now - 86400)), None
    if name not in _DAYS:
        raise BadQuery(f"range must be one of 24h, {', '.join(_DAYS)} and all")
    today = clock.local(now).date()
    since, until = (None if ago is None else clock.parse(str(today - timedelta(ago)), "range") for ago in _DAYS[name])
    return since, until
