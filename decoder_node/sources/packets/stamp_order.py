"""Recordings with B-frames whose timestamps are in the order of decoding. Each would come out on the wrong picture.

AVI and ASF store no others. Other formats get them from a tool that wraps a raw stream without decoding it.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.sources.demuxer import new_codec

FORMATS = ("avi", "asf")
_TRIAL_PACKETS = 32


def stored_stamp(packet: "av.Packet[Any]", form: str) -> int | None:
    """The other one is FFmpeg's guess."""
    return packet.dts if form in FORMATS else packet.pts


def try_stamps(packets: Iterator["av.Packet[Any]"], like: VideoCodecContext) -> tuple[bool, Iterator["av.Packet[Any]"]]:
    """Whether the first packets' timestamps are for display, and all the packets again."""
    first: list[av.Packet[Any]] = []
    for packet in packets:
        first.append(packet)
        if packet.pts is None or (len(first) > 1 and packet.pts < (first[-2].pts or 0)):
            return True, chain(first, packets)
        if len(first) == _TRIAL_PACKETS:
            break
    return _come_out_in_order(first, like), chain(first, packets)


def _come_out_in_order(packets: list["av.Packet[Any]"], like: VideoCodecContext) -> bool:
    codec = new_codec(like)
    codec.options["skip_loop_filter"] = "all"
    try:
        stamps = [frame.pts or 0 for packet in [*packets, None] for frame in codec.decode(packet)]
    except av.FFmpegError:
        return True
    return stamps == sorted(stamps)
