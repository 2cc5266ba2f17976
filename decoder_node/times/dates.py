"""The date that a file gives itself: in a container's tags, or an image's EXIF."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta

# The best first: an export or a trim renews `creation_time`, and keeps Apple's date.
_TAGS = ("com.apple.quicktime.creationdate", "date_recorded", "creation_time", "creationdate", "date")
_FORMS = ("%a %b %d %H:%M:%S %Y", "%Y:%m:%d %H:%M:%S", "%Y/%m/%d %H:%M:%S")
_FIRST_YEAR = 2002  # clocks that were never set start in 1904, 1970, 1980, 2000 or 2001
_EXIF, _TAKEN, _TAKEN_FRACTION, _TAKEN_OFFSET = 0x8769, 0x9003, 0x9291, 0x9011


def container_date(container: Mapping[str, str], stream: Mapping[str, str], seconds: float) -> datetime | None:
    """When a video that lasts `seconds` starts, by the tags of its container and its stream."""
    tags = {key.lower(): text for key, text in {**stream, **container}.items()}
    for tag in _TAGS:
        if moment := _plausible(tags.get(tag, "").partition(";")[0]):  # FFmpeg joins a tag that is there twice
            is_end = tag == "creation_time" and "com.android.version" in tags  # Android dates a file as it closes it
            return moment - timedelta(seconds=seconds * is_end)
    return None


def exif_date(path: str) -> datetime | None:
    from PIL import Image  # a video's decoder does without it

    with suppress(Exception), Image.open(path) as image:  # each of Pillow's plugins has its own errors
        if "exif" in image.info or image.format == "TIFF":  # Pillow would decode a whole PNG to look for it
            exif = image.getexif().get_ifd(_EXIF)
            taken, fraction, offset = (
                str(exif.get(tag, "")).strip("\0 :") for tag in (_TAKEN, _TAKEN_FRACTION, _TAKEN_OFFSET)
            )
            return _plausible(f"{taken.replace(':', '-', 2)}.{fraction or 0}{offset}") or _plausible(taken)
    return None


def day_in(name: str) -> date | None:
    """What looks like a year, a month and a day in a file's name. It is only a guess."""
    if match := re.search(r"(?<!\d)(20\d\d)([-_.]?)(\d\d)\2(\d\d)", name):
        with suppress(ValueError):
            return date(*map(int, match.group(1, 3, 4)))
    return None


def _plausible(text: str) -> datetime | None:
    """Not a date without a time of day, nor one in the future, nor that of a clock which was never set."""
    moments = _readings(text.strip("\0\r\n ")) if ":" in text else ()
    latest = date.today() + timedelta(days=2)  # no two zones are further apart
    return next((moment for moment in moments if moment.year >= _FIRST_YEAR and moment.date() <= latest), None)


def _readings(text: str) -> Iterator[datetime]:
    with suppress(ValueError):
        yield datetime.fromisoformat(text)
    for form in _FORMS:
        with suppress(ValueError):
            yield datetime.strptime(text, form)
