"""Saves an annotated picture of each event, within a disk quota."""

import io
import logging
import re
from collections import deque
from datetime import UTC, datetime
from pathlib import Path

from PIL import Image

from common.errors import UsageError
from framebus import Detection, Frame
from framebus_tools.analytics.drawing import annotate
from framebus_tools.site.shapes import Shapes

log = logging.getLogger(__name__)

_SNAPSHOT_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z_.+_[0-9a-f]{16}\.jpg")


class Snapshots:
    """At the quota, the oldest snapshots are deleted. Other files in the folder are neither counted nor deleted."""

    def __init__(self, folder: str, megabytes: float) -> None:
        self._folder, self._quota, self._failing = Path(folder), megabytes * 1e6, False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            existing = sorted(path for path in self._folder.iterdir() if _SNAPSHOT_NAME.fullmatch(path.name))
            self._files = deque((path, path.stat().st_size) for path in existing)
        except OSError as error:
            raise UsageError(f"cannot keep snapshots in {folder}: {error.strerror}") from None
        self._used = sum(size for _, size in self._files)

    def save(
        self, event_id: str, caption: str, jpeg: bytes, frame: Frame, item: Detection, shapes: Shapes
    ) -> str | None:
        """Returns the file's name, or None if saving fails, so that a full disk does not lose the event."""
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
