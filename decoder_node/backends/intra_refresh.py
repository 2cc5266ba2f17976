"""Joins a camera that sends no key frames, and renews its picture a stripe at a time instead.

FFmpeg does that only if the stream announces when the picture will be whole, and many do not. So two codecs decode
it, one from black and one from white. Once they agree, nothing is left of what they started from.
"""

import time
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import Interpolation

from decoder_node.sources.packets.extra_codec import new_codec
from decoder_node.sources.packets.nal_units import NalUnits

_NO_HEADERS_SECONDS = 30.0  # it triples the work, so a key frame gets its chance first
_PAINTED_FRAMES = 4  # as many as a camera keeps for reference
_THUMBNAIL = 64, 36
_TOLERANCE = 4


class IntraRefresh:
    """Takes the packets that have given no frame. Lasts until a key frame comes, or `recover` has a result."""

    def __init__(self, like: VideoCodecContext, units: NalUnits) -> None:
        self._like, self._units = like, units
        self._began, self._frames = time.monotonic(), 0
        self._had_headers = True
        self._codecs: list[VideoCodecContext] = []
        self._possible = not like.has_b_frames  # a frame that comes out late is painted after others have used it

    def recover(self, packet: "av.Packet[Any]") -> tuple[VideoCodecContext, av.VideoFrame] | None:
        """Once the picture is whole, returns the codec to go on with and its frame. Until then, None."""
        if not (self._possible and (self._codecs or self._is_worth_trying(packet))):
            return None
        self._codecs = self._codecs or [self._open(), self._open()]
        if not self._frames:  # that frame is never shown, so it needs no timestamp
            packet = av.Packet(self._units.recovery_point() + bytes(packet))
        try:
            frames = [frame for codec in self._codecs for frame in codec.decode(packet)]
        except av.FFmpegError:
            frames = []
        self._possible = not self._codecs[0].has_b_frames
        if len(frames) != 2 or (self._frames > _PAINTED_FRAMES and frames[0].is_corrupt):
            self._codecs, self._frames = [], 0
            return None
        self._frames += 1
        if self._frames <= _PAINTED_FRAMES:
            for level, frame in enumerate(frames):
                _paint(frame, level)
            return None
        agree = all(abs(a - b) <= _TOLERANCE for a, b in zip(*map(_thumbnail, frames), strict=True))
        return (self._codecs[0], frames[0]) if agree else None

    def _is_worth_trying(self, packet: "av.Packet[Any]") -> bool:
        """Headers after a frame without them start a refresh. FFmpeg needs no help with one that it has flagged."""
        had_headers, self._had_headers = self._had_headers, self._units.has_headers(bytes(packet))
        starts_refresh = self._had_headers and not had_headers and not packet.is_keyframe
        return starts_refresh or time.monotonic() - self._began > _NO_HEADERS_SECONDS

    def _open(self) -> VideoCodecContext:
        codec = new_codec(self._like)
        codec.flags |= av.codec.context.Flags.output_corrupt
        return codec


def _paint(frame: av.VideoFrame, level: int) -> None:
    """Fills the frame with black (0) or white (1). That changes the codec's reference too, which shares its memory."""
    bits = frame.format.components[0].bits
    sample = (level * (2**bits - 1)).to_bytes(1 + (bits > 8), "little")
    for plane in frame.planes:
        plane.update(sample * (plane.buffer_size // len(sample)))


def _thumbnail(frame: av.VideoFrame) -> bytes:
    width, height = _THUMBNAIL
    (plane,) = frame.reformat(width, height, "gray", interpolation=Interpolation.AREA, threads=1).planes
    rows = bytes(plane)
    return b"".join(rows[y * plane.line_size :][:width] for y in range(height))
