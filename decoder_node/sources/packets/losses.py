"""Finds the frames that a demuxer or a decoder loses or garbles without reporting an error."""

from collections.abc import Callable
from typing import Any

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext

_ONE_FRAME_A_PACKET = ("h264", "hevc", "mpeg1video", "mpeg2video", "vp9", "av1", "mjpeg")
_PROGRESSIVE = 1  # FFmpeg's field orders above it are the interlaced ones
_DECLARE_DURATION = ("mov", "matroska", "avi", "flv")  # other formats only have FFmpeg's guess
_AFTER_FLAG = 2  # packets from the one that is flagged to the first after the gap


def frames_per_packet(codec: VideoCodecContext) -> float:
    """How many frames a packet holds at least. It may hold one field, or in some codecs a frame that is never shown."""
    name = codec.codec.canonical_name
    if name not in _ONE_FRAME_A_PACKET:
        return 0
    return 0.5 if name == "h264" and codec.field_order > _PROGRESSIVE else 1


def ends_early(container: InputContainer, reached: float, interval: float) -> bool:
    """Whether the packets end well before the declared duration. A demuxer does not report a truncated file."""
    declared = (container.duration or 0) / av.time_base if container.format.name.startswith(_DECLARE_DURATION) else 0
    return declared - reached > 2 * interval + 0.1


class MissingData:
    """Follows the demuxer's flag for a packet that lacks data, which NVDEC and most codecs do not notice.

    In MPEG-TS the flag lands one packet early. A clean join is flagged too, and some muxers get every packet flagged.
    """

    def __init__(self, camera: bool, on_damage: Callable[[], None]) -> None:
        self._camera, self._on_damage = camera, on_damage
        self._unflagged = self._since_gap = _AFTER_FLAG + 1
        self._unmended = False

    def garbles(self, packet: "av.Packet[Any]") -> bool:
        """True for a camera's frame that lacks data. A recording's is analysed, and counts as damage."""
        gap = packet.is_corrupt and self._unflagged >= _AFTER_FLAG
        self._unflagged = 0 if packet.is_corrupt else self._unflagged + 1
        self._since_gap = 0 if gap else self._since_gap + 1
        if self._camera:
            return self._since_gap < _AFTER_FLAG
        self._unmended = gap or (self._unmended and not packet.is_keyframe)
        if self._unmended and self._since_gap == _AFTER_FLAG:
            self._on_damage()
        return False
