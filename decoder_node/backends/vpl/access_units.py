"""Converts FFmpeg's packets to access units for oneVPL."""

from collections.abc import Iterator

import av
from av.bitstream import BitStreamFilterContext

from decoder_node.backends.vpl.abi import MFX
from decoder_node.sources.container import Video

_TICKS_PER_SECOND = 90_000
_ORIGIN = 2**40  # oneVPL's timestamps are unsigned, and FFmpeg's may start below zero


class AccessUnits:
    """Yields (bytes, timestamp) from the first key frame on, with start codes and parameter sets in place.

    Attributes:
        hidden: Timestamps of frames that must be decoded as references, but that an edit list hides.
    """

    def __init__(self, video: Video, first_pts: int | None = None) -> None:
        self._video, self._first_pts = video, first_pts
        self.hidden: set[int] = set()

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        stream = self._video.stream
        name, header = stream.codec_context.codec.canonical_name, stream.codec_context.extradata or b""
        length_prefixed = name in ("h264", "hevc") and header.startswith(b"\x01")
        to_annex_b = BitStreamFilterContext(f"{name}_mp4toannexb", stream) if length_prefixed else None
        if not header.startswith(b"\0\0"):  # otherwise these are parameter sets, perhaps only from the SDP
            header = b""
        for packet in self._video.packets_from_key_frame(self._first_pts):
            timestamp: int = MFX.TIMESTAMP_UNKNOWN
            if (shown_at := self._video.seconds(packet.pts)) is not None:
                timestamp = _ORIGIN + round(shown_at * _TICKS_PER_SECOND)
                if packet.is_discard:
                    self.hidden.add(timestamp)
            try:  # on a copy: the filter empties its input, which the software fallback may still need
                parts = to_annex_b.filter(av.Packet(bytes(packet))) if to_annex_b else [packet]
            except av.FFmpegError:
                self._video.on_damage()
                continue
            yield b"".join([header, *map(bytes, parts)]), timestamp
            header = b""


def seconds(timestamp: int) -> float | None:
    return None if timestamp == MFX.TIMESTAMP_UNKNOWN else (timestamp - _ORIGIN) / _TICKS_PER_SECOND
