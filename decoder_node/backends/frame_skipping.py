"""Skips the decoding of frames that are not wanted. Each is still reported, so that frame indices stay right."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.sources.container import Video

_ONE_TEMPORAL_LAYER = b"\x40\x01\x0c\x01"  # the start of such an HEVC stream's parameter set


class FrameSkipper:
    """Tells the codec to skip the unwanted frames that no other frame refers to."""

    def __init__(self, video: Video, codec: VideoCodecContext) -> None:
        self._video, self._codec = video, codec
        self._maybe_skipped: list[int] = []  # a heap of the timestamps that may not come out
        self._last_pts: int | None = None
        # HEVC's "non-reference" frames may still be referred to from a higher temporal layer.
        hevc = codec.name == "hevc" and _ONE_TEMPORAL_LAYER in (codec.extradata or b"")
        self._safe = video.has_pts and (hevc or codec.name in ("h264", "mjpeg"))

    def should_decode(self, packet: "av.Packet[Any]") -> bool:
        """False for an unwanted MJPEG frame. Other codecs get every packet, with a hint to skip it."""
        pts, unwanted = packet.pts, False
        if (
            self._safe
            and self._last_pts is not None
            and pts is not None
            and pts > self._last_pts
            and not packet.is_discard
        ):
            unwanted = not self._video.may_want(pts)
            if unwanted and self._codec.name == "mjpeg":
                self._video.note_frame(self._codec.width, self._codec.height)  # the camera is alive
                return False
            if unwanted:
                heappush(self._maybe_skipped, pts)
        self._codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
        return True

    def skipped_before(self, frame: av.VideoFrame | None) -> Iterator[int]:
        """The pts of the frames that were skipped before this one. With None, or after a jump back, all of them."""
        pts = frame.pts if frame else None
        jumped = pts is None or (self._last_pts is not None and pts < self._last_pts)
        while self._maybe_skipped and (pts is None or jumped or self._maybe_skipped[0] <= pts):
            if (timestamp := heappop(self._maybe_skipped)) != pts:
                yield timestamp
        self._last_pts = pts
        self._safe = self._safe and not (frame and frame.interlaced_frame)  # a field may be a packet of its own


def is_leading(packet: "av.Packet[Any]", key: "av.Packet[Any]") -> bool:
    """Whether a frame that is stored after a key frame is shown before it, as in an open GOP."""
    return key.pts is not None and packet.pts is not None and packet.pts < key.pts


def key_frames(video: Video) -> Iterator["tuple[av.Packet[Any], bool]"]:
    """Each packet, and whether to decode it. A key frame is yielded after its leading frames."""
    key: av.Packet[Any] | None = None
    started = False
    for packet in video.packets():
        if key and (packet.is_keyframe or not is_leading(packet, key)):
            yield key, True
            key, started = None, True
        if packet.is_discard:
            continue
        if packet.is_keyframe:
            key = packet
        elif started:
            yield packet, False
    if key:
        yield key, True
