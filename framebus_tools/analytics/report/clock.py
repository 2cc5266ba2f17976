"""The user's time zone: the times that they type, and where its hours and days begin."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Literal, Self

from common.errors import UsageError
from decoder_node.times.zones import parse_zone
from framebus_tools.analytics.history.schema import QUARTER

Unit = Literal["hour", "day"]

SECONDS: dict[Unit, int] = {"hour": 3600, "day": 86400}
YEARS = range(1900, 3000)
_DATE_AND_TIME = r"(\d{4}-\d\d-\d\d|\d{8})([Tt ].+)?"  # Python would take any sign or digit for the T
_DAYS_AGO = {"today": 0, "yesterday": 1}


class Clock:
    """With no `zone`, it is the machine's."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone

    @classmethod
    def named(cls, name: str | None) -> Self:
        with suppress(UsageError):
            clock = cls(parse_zone(name) if name else None)
            if clock._offset(int(time.time())) % QUARTER == 0:
                return clock
        raise UsageError("--timezone must be a zone such as Europe/Berlin or UTC, or a zone's offset: +01:00")

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, UTC).astimezone(self._zone)

    def text(self, moment: float) -> str:
        return self.local(moment).isoformat(timespec="seconds")

    def parse(self, text: str, flag: str) -> float:
        """A date is its first moment. A time with no offset is in this zone."""
        text = text.strip()
        if text.lower() in _DAYS_AGO:
            text = str(self.local(time.time()).date() - timedelta(_DAYS_AGO[text.lower()]))
        if re.fullmatch(r"1?\d{9}(\.\d+)?", text):  # 2026060207 would be a date and an hour
            return float(text)
        try:
            typed = datetime.fromisoformat(text.upper() if re.fullmatch(_DATE_AND_TIME, text) else "")
        except ValueError:
            examples = "2026-03-29, 2026-03-29T08:00, 2026-03-29T08:00+02:00, today or yesterday"
            raise UsageError(f"{flag} must be a time such as {examples}") from None
        if typed.year not in YEARS:
            raise UsageError(f"{flag} must be in the years {YEARS[0]} to {YEARS[-1]}")
        first, second = (typed.replace(tzinfo=typed.tzinfo or self._zone, fold=fold).timestamp() for fold in (0, 1))
        if first != second and len(text) > len(str(date.min)):
            choices = f"{self.text(first)} or {self.text(second)}"
            raise UsageError(f"the clocks skip or repeat the time of {flag}: write {choices}")
        return first

    def starts(self, unit: Unit, since: float) -> Iterator[int]:
        """The start of the hour or day that holds `since`, and of each one after it."""
        start = int(since // QUARTER * QUARTER)
        while self._period(unit, start - QUARTER) == self._period(unit, start):
            start -= QUARTER
        while True:
            yield start
            offset = self._offset(start)
            end = start + SECONDS[unit] - (start + offset) % SECONDS[unit]
            if self._offset(end) != offset:  # the clocks change
                end = start + QUARTER
                while self._period(unit, end) == self._period(unit, start):
                    end += QUARTER
            start = end

    def _offset(self, moment: int) -> int:
        return int((self.local(moment).utcoffset() or timedelta()).total_seconds())

    def _period(self, unit: Unit, moment: int) -> object:
        """What the moments of one hour or day have in common. A repeated hour is two."""
        local = self.local(moment)
        return local.date() if unit == "day" else (local.date(), local.hour, local.utcoffset())
