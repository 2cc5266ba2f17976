"""When a file's frames were shot: by `--start-time`, or else by the container's date or the image's EXIF."""

import logging
import math
import os
from datetime import date, datetime
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from common.sanitize import printable
from decoder_node import watchdog
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources import folders
from decoder_node.sources.source import Source
from decoder_node.times.dates import container_date, day_in, exif_date
from decoder_node.times.start_time import Pattern
from decoder_node.times.zones import unix_times

if TYPE_CHECKING:
    from decoder_node.sources.container import Video

log = logging.getLogger(__name__)

_MIN_GAP = 5.0  # less than any that `pts` closes up, and more than it ever differs from the timestamps otherwise
_NEAR_SECONDS = 900  # how far a file's modification time may be from its last frame's
_SAME_SECONDS, _LONG_SECONDS = 5, 60


class Clock:
    """Gives `recorded`. A video's is its start, plus `pts`, plus the pauses that `pts` leaves out."""

    def __init__(self, source: Source, settings: DecoderSettings) -> None:
        self._source, self._settings = source, settings
        self._start: float | None = None
        self._lead: float | None = None  # how far the timestamps are ahead of `pts`
        self._last_gap = 0.0
        self._logged: set[str] = set()

    def open(self, video: "Video") -> None:
        """Finds the video's start time. Call it at each opening."""
        self._start, self._lead, self._last_gap = None, None, 0.0
        if self._source.camera:
            return
        name, path, container = self._source.name, _path(self._source), video.stream.container
        seconds = (getattr(container, "duration", None) or 0) / 1e6
        written = _modified(path) if self._source.kind == "video" else math.nan
        given = _given(self._settings, path, name)
        if not (moment := given or container_date(container.metadata, video.stream.metadata, seconds)):
            return
        self._start = self._resolve(moment, name, written - seconds, must_know=bool(given))
        shown = datetime.fromtimestamp(self._start).astimezone(self._settings.zone).isoformat(" ", "seconds")
        self._log(logging.INFO, name, f"starts at {shown}, by {'--start-time' if given else 'its own date'}")
        if doubt := _doubt_given(self._settings) if given else _doubt_date(self._start, path, written, seconds):
            self._log(logging.WARNING, name, doubt)
        if not video.stamped:
            rate = f"{1 / video.interval:g} frames a second"
            self._log(logging.WARNING, name, f"it has no timestamps, so `recorded` assumes {rate}")

    def advance(self, timestamp: float | None, pts: float) -> None:
        """Takes each of a video's frames, also those that are skipped."""
        if timestamp is None or self._start is None:
            return
        jump = 0.0 if self._lead is None else timestamp - pts - self._lead
        self._lead = timestamp - pts
        if jump > _MIN_GAP:
            self._start, self._last_gap = self._start + jump, jump
        elif self._last_gap and abs(jump + self._last_gap) < _MIN_GAP:  # it was a stray timestamp, and no pause
            self._start, self._last_gap = self._start - self._last_gap, 0.0

    def of_frame(self, pts: float) -> float | None:
        return None if self._start is None else round(self._start + pts, 6)

    def of_image(self, path: str) -> float | None:
        moment = _given(self._settings, path, printable(path)) or exif_date(path)
        return self._resolve(moment, self._source.name, _modified(path), must_know=False) if moment else None

    def _resolve(self, moment: datetime, name: str, hint: float, must_know: bool) -> float:
        """In the hour that the clocks repeat, `hint` may tell which of the two times is meant."""
        times = unix_times(moment, self._settings.zone)
        if len(times) == 1:
            return times[0]
        if near := [time for time in times if abs(time - hint) < _NEAR_SECONDS]:
            return near[0]
        if times and must_know:
            raise SourceError(
                f"{name}: {moment} comes twice, as the clocks go back. "
                "Analyse it apart, with its offset as --source-timezone, such as +01:00"
            )
        self._log(logging.WARNING, name, "it was shot as the clocks changed, so `recorded` may be an hour off")
        return moment.replace(tzinfo=self._settings.zone).timestamp()

    def _log(self, level: int, name: str, text: str) -> None:
        if text not in self._logged:
            self._logged.add(text)
            log.log(level, "%s: %s", name, text)


def check(source: Source, settings: DecoderSettings) -> None:
    """Raise if `--start-time` does not give every frame of the source a time. No video is opened."""
    if settings.start is None or source.camera:
        return
    if source.kind != "images":
        _given(settings, _path(source), source.name)
        return
    images = folders.images_in(source.locations[0])
    if len(images) > 1 and not isinstance(settings.start, Pattern):
        raise SourceError(f"{source.name}: images have no frame rate, so --start-time must be a pattern of their names")
    for path in images:
        watchdog.progress.set()
        _given(settings, path, printable(path))


def _given(settings: DecoderSettings, path: str, name: str) -> datetime | None:
    """What `--start-time` says of this file."""
    start = settings.start
    moment = start.find(path) if isinstance(start, Pattern) else start
    if start and not moment:
        raise SourceError(f"{name}: its name holds no time that matches --start-time {printable(str(start))}")
    if moment and not unix_times(moment, settings.zone):
        raise SourceError(f"{name}: the clocks skip {moment}. Give the recorder's zone or offset as --source-timezone")
    return moment


def _doubt_given(settings: DecoderSettings) -> str | None:
    if isinstance(settings.start, Pattern) and not settings.start.has_hour:
        return "--start-time has no %H, so it is taken to start at midnight"
    return None


def _doubt_date(start: float, path: str, written: float, seconds: float) -> str | None:
    """A warning if the file's own date may not be its start. Many programs date a file when they close or export it."""
    if (day := day_in(os.path.basename(path))) and abs(date.fromtimestamp(start) - day).days > 1:
        return "its name has another date, so its own may be that of a copy: give --start-time"
    if seconds > _LONG_SECONDS and abs(written - start) < _SAME_SECONDS:
        return "its date is when it was last written, which may be its end or a copy's: give --start-time"
    return None


def _path(source: Source) -> str:
    location = source.locations[0]
    return unquote(urlsplit(location).path) if source.kind == "address" else location


def _modified(path: str) -> float:
    return os.path.getmtime(path) if os.path.isfile(path) else math.nan
