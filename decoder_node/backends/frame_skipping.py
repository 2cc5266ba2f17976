"""Skips the decoding of frames that are not wanted. Each is still reported, so that frame indices stay right."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import av

from decoder_node.backends.ffmpeg_decoder import Decoder
from decoder_node.sources.container import Video
from decoder_node.sources.packets.timestamps import timestamps_jump

_ONE_TEMPORAL_LAYER = b"\x40\x01\x0c\x01"  # the start of such an HEVC stream's parameter set


class FrameSkipper:
    """Tells the codec to skip the unwanted frames that no other frame refers to."""

    def __init__(self, video: Video, decoder: Decoder) -> None:
        self._video, self._decoder, codec = video, decoder, decoder.codec
        self._before: av.Packet[Any] | None = None
        self._regular = True  # whether this GOP's timestamps tell which frames come out, and in what order
        self._maybe_skipped: list[int] = []  # a heap of the timestamps that may not come out
        self._last_pts: int | None = None
        # HEVC's "non-reference" frames may still be referred to from a higher temporal layer.
        hevc = codec.name == "hevc" and _ONE_TEMPORAL_LAYER in (codec.extradata or b"")
        self._safe = video.has_pts and (hevc or codec.name in ("h264", "mjpeg"))

    def should_decode(self, packet: "av.Packet[Any]") -> bool:
        """False for an unwanted MJPEG frame. Other codecs get every packet, with a hint to skip it."""
        pts, codec, unwanted = packet.pts, self._decoder.codec, False
        irregular = packet.is_corrupt or (
            codec.has_b_frames and timestamps_jump(self._before, packet, self._video.tick)
        )
        self._regular = (self._regular or packet.is_keyframe) and not irregular
        self._before = packet
        if self._safe and self._regular and self._last_pts is not None and pts is not None and pts > self._last_pts:
            unwanted = not packet.is_discard and not self._video.may_want(pts)
            if unwanted and codec.name == "mjpeg":
                self._video.note_frame(codec.width, codec.height)  # the camera is alive
                return False
            if unwanted:
                heappush(self._maybe_skipped, pts)
        codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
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
