"""Skips the decoding of frames that are not wanted. Each is still reported, so that frame indices stay right."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.sources.container import Video

_ONE_TEMPORAL_LAYER = b"\x40\x01\x0c\x01"  # the start of such an HEVC stream's parameter set


class FrameSkipper:
    """Tells the codec to leave out the unwanted frames that no other frame refers to."""

    def __init__(self, video: Video, codec: VideoCodecContext) -> None:
        self._video, self._codec = video, codec
        self._doubtful: list[int] = []  # a heap of the timestamps that may not come out
        self._shown: int | None = None
        # HEVC's "non-reference" frames may still be referred to from a higher temporal layer.
        hevc = codec.name == "hevc" and _ONE_TEMPORAL_LAYER in (codec.extradata or b"")
        self._safe = video.has_pts and (hevc or codec.name in ("h264", "mjpeg"))

    def before(self, packet: "av.Packet[Any]") -> bool:
        """Whether the packet is for the codec at all. In MJPEG, where every frame stands alone, it need not be."""
        pts, unwanted = packet.pts, False
        if self._safe and self._shown is not None and pts is not None and pts > self._shown and not packet.is_discard:
            unwanted = not self._video.may_want(pts)
            if unwanted and self._codec.name == "mjpeg":
                self._video.note_frame(self._codec.width, self._codec.height)  # the camera is alive
                return False
            if unwanted:
                heappush(self._doubtful, pts)
        self._codec.skip_frame = "NONREF" if unwanted else "DEFAULT"
        return True

    def left_out_before(self, frame: av.VideoFrame | None) -> Iterator[int]:
        """With None, or when time has jumped back, all that remain."""
        pts = frame.pts if frame else None
        jumped = pts is None or (self._shown is not None and pts < self._shown)
        while self._doubtful and (pts is None or jumped or self._doubtful[0] <= pts):
            if (timestamp := heappop(self._doubtful)) != pts:
                yield timestamp
        self._shown = pts
        self._safe = self._safe and not (frame and frame.interlaced_frame)  # a field may be a packet of its own


def key_frames(video: Video) -> Iterator["tuple[av.Packet[Any], bool]"]:
    """Each packet, and whether to decode it. A key frame comes after those that are stored later and shown earlier."""
    key: av.Packet[Any] | None = None
    started = False
    for packet in video.packets():
        leads = key and key.pts is not None and packet.pts is not None and packet.pts < key.pts
        if key and (packet.is_keyframe or not leads):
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
