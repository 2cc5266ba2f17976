"""From what a recorder's clock showed to Unix time."""

from contextlib import suppress
from datetime import datetime, tzinfo

from common.errors import UsageError


def parse_zone(text: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo  # most decoders need none

    with suppress(ValueError):
        if offset := datetime.strptime(text, "%z").tzinfo:  # Python 3.15 takes an empty one
            return offset
    try:
        return ZoneInfo(text)
    except (LookupError, ValueError, OSError):
        raise UsageError(
            "--source-timezone must be a zone such as Europe/Berlin or UTC, or an offset: +01:00"
        ) from None


def unix_times(moment: datetime, zone: tzinfo | None) -> list[float]:
    """The Unix times that a local time may mean: two in the hour that clocks repeat, none in the one that they skip.

    `zone` is for a moment that has none of its own. None is the local one.
    """
    first, second = (moment.replace(tzinfo=moment.tzinfo or zone, fold=fold).timestamp() for fold in (0, 1))
    return [] if second < first else sorted({first, second})
