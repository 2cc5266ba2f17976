"""Recordings with B-frames whose timestamps are in the order of decoding. Each would come out on the wrong picture.

AVI and ASF store no others. Other formats get them from a tool that wraps a raw stream without decoding it.
"""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from decoder_node.sources.packets.extra_codec import new_codec

FORMATS = ("avi", "asf")
_TRIAL_PACKETS = 32  # from the first key frame on
_MAX_HELD_PACKETS = 1000


class Stamps:
    """Queues the packets' timestamps, and gives them to the pictures, which come in the order of display.

    Frames that cannot be decoded at the start would be shown first. A second codec counts those that come out.
    """

    def __init__(self, stream: VideoStream, form: str) -> None:
        self._tick, self._has_only_dts = float(stream.time_base or 0), form in FORMATS
        self._waiting: deque[float | None] = deque()
        self._trial: VideoCodecContext | None = _trial_codec(stream.codec_context)
        self._decoded = 0

    def note(self, packet: "av.Packet[Any]") -> None:
        if not packet.is_discard:
            stamp = packet.dts if self._has_only_dts else packet.pts  # the other one is FFmpeg's guess
            self._waiting.append(None if stamp is None else stamp * self._tick)
        if self._trial:
            self._decoded += len(_decode(self._trial, packet))

    def drop_last(self) -> None:
        if self._waiting and not self._trial:
            self._waiting.pop()

    def take(self) -> float | None:
        if self._trial:
            self._decoded += len(_decode(self._trial, None))
            self._waiting, self._trial = deque(list(self._waiting)[-self._decoded :]), None
        return self._waiting.popleft() if self._waiting else None


def check_order(
    packets: Iterator["av.Packet[Any]"], like: VideoCodecContext
) -> tuple[bool, Iterator["av.Packet[Any]"]]:
    """Whether the first packets' timestamps are for display, and all the packets again."""
    first: list[av.Packet[Any]] = []
    keyed = 0
    for packet in packets:
        first.append(packet)
        if packet.pts is None or (len(first) > 1 and packet.pts < (first[-2].pts or 0)):
            return True, chain(first, packets)
        keyed += bool(keyed or packet.is_keyframe)
        if keyed == _TRIAL_PACKETS or len(first) == _MAX_HELD_PACKETS:
            break
    codec = _trial_codec(like)
    stamps = [frame.pts or 0 for packet in [*first, None] for frame in _decode(codec, packet)]
    return stamps == sorted(stamps), chain(first, packets)


def _trial_codec(like: VideoCodecContext) -> VideoCodecContext:
    codec = new_codec(like)
    codec.options["skip_loop_filter"], codec.reorder_depth = "all", like.reorder_depth
    return codec


def _decode(codec: VideoCodecContext, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
    try:
        return codec.decode(packet)
    except av.FFmpegError:
        return []
