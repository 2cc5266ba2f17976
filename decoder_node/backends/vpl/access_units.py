"""Converts FFmpeg's packets to access units for oneVPL."""

from collections.abc import Iterator

from decoder_node.backends.annex_b import AnnexB
from decoder_node.backends.vpl.abi import MFX
from decoder_node.picture.picture import Packets
from decoder_node.sources.container import Video

_TICKS_PER_SECOND = 90_000
_ORIGIN = 2**40  # oneVPL's timestamps are unsigned, and FFmpeg's may start below zero


class AccessUnits:
    """Yields (bytes, timestamp) from the first key frame on, with start codes and parameter sets in place.

    Attributes:
        hidden: Timestamps of frames that must be decoded as references, but that an edit list hides.
    """

    def __init__(self, video: Video, packets: Packets, first_pts: int | None = None) -> None:
        self._video, self._packets, self._first_pts = video, packets, first_pts
        self.hidden: set[int] = set()

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        annex_b = AnnexB(self._video.stream)
        for packet in self._video.from_key_frame(self._packets, self._first_pts):
            timestamp: int = MFX.TIMESTAMP_UNKNOWN
            if (shown_at := self._video.seconds(packet.pts)) is not None:
                timestamp = _ORIGIN + round(shown_at * _TICKS_PER_SECOND)
                if packet.is_discard:
                    self.hidden.add(timestamp)
            if (unit := annex_b.convert(packet)) is None:
                self._video.on_damage()
            else:
                yield unit, timestamp


def seconds(timestamp: int) -> float | None:
    return None if timestamp == MFX.TIMESTAMP_UNKNOWN else (timestamp - _ORIGIN) / _TICKS_PER_SECOND
