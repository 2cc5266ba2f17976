"""Saves an annotated picture of each event, within a disk quota."""

import io
import logging
from collections import deque
from collections.abc import Container, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from common.errors import UsageError
from framebus import Detection, Frame
from framebus_tools.analytics.drawing import annotate
from framebus_tools.analytics.history.schema import SNAPSHOT_NAME
from framebus_tools.analytics.rules import RuleEvent
from framebus_tools.site.shapes import Shapes

log = logging.getLogger(__name__)


class Sighting(NamedTuple):
    jpeg: bytes
    frame: Frame
    item: Detection


class Sightings:
    """The last preview that each of a channel's tracks was in. An exit comes later, when its place is empty."""

    def __init__(self) -> None:
        self._latest: tuple[bytes, Frame] | None = None
        self._by_track: dict[int | None, Sighting] = {}

    def note(self, jpeg: bytes, frame: Frame, objects: Sequence[Detection]) -> None:
        self._latest = jpeg, frame
        self._by_track |= {item.track_id: Sighting(jpeg, frame, item) for item in objects}

    def keep_only(self, track_ids: Container[int | None]) -> None:
        self._by_track = {key: sighting for key, sighting in self._by_track.items() if key in track_ids}

    def of(self, item: Detection) -> Sighting | None:
        """Not every frame has a preview, so a new track may be in none."""
        return self._by_track.get(item.track_id) or (self._latest and Sighting(*self._latest, item))


class Snapshots:
    """At the quota, the oldest snapshots are deleted. Other files in the folder are neither counted nor deleted."""

    def __init__(self, folder: str, megabytes: float) -> None:
        self._folder, self._quota = Path(folder), megabytes * 1e6
        self._failing = self._warned = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            existing = sorted(path for path in self._folder.iterdir() if SNAPSHOT_NAME.fullmatch(path.name))
            self._files = deque((path, path.stat().st_size) for path in existing)
        except OSError as error:
            raise UsageError(f"cannot keep snapshots in {folder}: {error.strerror}") from None
        self._used = sum(size for _, size in self._files)

    def save(self, event_id: str, event: RuleEvent, sightings: Sightings, shapes: Shapes) -> str | None:
        """Returns the file's name, or None if saving fails, so that a full disk does not lose the event."""
        if (sighting := sightings.of(event.item)) is None:
            if not self._warned:
                log.warning("an event has no snapshot: does the node have --previews?")
            self._warned = True
            return None
        jpeg, frame, item = sighting
        item = replace(event.item, box=item.box, keypoints=item.keypoints, mask=item.mask)
        caption = " ".join(filter(None, (f"{frame.channel}:", event.type, event.name, event.direction, event.reason)))
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"[:-3] + f"Z_{frame.channel}_{event_id}.jpg"
        try:
            with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as picture:
                annotate(picture, frame, [item], caption, shapes).save(out := io.BytesIO(), "JPEG", quality=85)
            while self._files and self._used + out.tell() > self._quota:
                oldest, size = self._files.popleft()
                self._used -= size
                oldest.unlink(missing_ok=True)
            (draft := self._folder / ".partial").write_bytes(out.getvalue())
            self._files.append((draft.replace(self._folder / name), out.tell()))
        except OSError as error:
            if not self._failing:
                log.warning("cannot save snapshots in %s: %s", self._folder, error.strerror or error)
            self._failing = True
            return None
        self._used, self._failing = self._used + out.tell(), False
        return name
