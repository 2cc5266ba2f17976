"""Puts a live H.264 stream's frames in display order, with no more delay than the stream needs.

Unless the stream states a limit, oneVPL would fill its whole picture buffer first: 4 to 16 frames.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Generic, TypeVar

from decoder_node.backends.vpl.abi import MFX
from decoder_node.sources.container import Video

T = TypeVar("T")

_MAX_DEPTH = 16  # H.264's own limit
_SAMPLE_UNITS = 8
_B_SLICE = re.compile(rb"\0\0\x01[\x01\x21\x41\x61][\x9c-\xaf]")  # first_mb_in_slice is 0, and slice_type 6 or 1


def reorder_depth(video: Video, units: Iterable[tuple[bytes, int]]) -> int | None:
    """How many frames to hold back. None leaves the order to oneVPL, which reads it from the slices."""
    codec = video.stream.codec_context
    if codec.codec.canonical_name != "h264" or not (video.source.camera or video.settings.live):
        return None
    if not codec.has_b_frames:
        return 0
    timestamps = [timestamp for _, timestamp in islice(units, _SAMPLE_UNITS)]
    tell_order = MFX.TIMESTAMP_UNKNOWN not in timestamps and any(a > b for a, b in pairwise(timestamps))
    return codec.reorder_depth if tell_order else None


class ReorderBuffer(Generic[T]):
    """Takes frames in decoding order, and sorts them by timestamp.

    If B-frames need more than `depth`, it grows. The frame that shows this is too late, and goes to `on_late`.
    """

    def __init__(self, depth: int, on_late: Callable[[T], None]) -> None:
        self._depth, self._on_late = depth, on_late
        self._held: list[tuple[int, T]] = []
        self._recent: deque[int] = deque(maxlen=2 * _MAX_DEPTH)
        self._b_frames: deque[int] = deque(maxlen=2 * _MAX_DEPTH)

    def note_unit(self, unit: bytes, timestamp: int) -> None:
        """Call this before the unit is decoded."""
        if _B_SLICE.search(unit):
            self._b_frames.append(timestamp)

    def push(self, timestamp: int, frame: T) -> Iterator[T]:
        """Yields the frames whose turn has come."""
        ahead = sum(earlier > timestamp for earlier in self._recent)
        if ahead and timestamp not in self._b_frames:  # the camera's clock has jumped back
            yield from self.flush()
            ahead = 0
        self._recent.append(timestamp)
        self._depth = max(self._depth, min(ahead, _MAX_DEPTH))
        if ahead > sum(held > timestamp for held, _ in self._held):
            self._on_late(frame)
            return
        self._held.append((timestamp, frame))
        self._held.sort(key=lambda entry: entry[0])
        if len(self._held) > self._depth:
            yield self._held.pop(0)[1]

    def flush(self) -> Iterator[T]:
        self._recent.clear()
        while self._held:
            yield self._held.pop(0)[1]
