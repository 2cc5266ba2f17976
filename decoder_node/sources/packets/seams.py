"""Finds where recordings were joined without re-encoding, and the decoder has to start afresh.

Otherwise it would build the second part's first frames on the first part's last, and mix up their order.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.sources.packets.extra_codec import new_codec
from decoder_node.sources.packets.losses import frames_per_packet
from decoder_node.sources.packets.nal_units import FrameNumbers, NalUnits
from decoder_node.sources.packets.timestamps import timestamps_jump

MAX_GOP_BYTES = 1 << 25
_FLAG_REACH = 3  # MPEG-TS flags a break in its counters on a packet or two before the break
_TRIAL_PACKETS = 10


def mark_seams(
    packets: Iterator["av.Packet[Any]"], codec: VideoCodecContext, tick: float, on_damage: Callable[[], None]
) -> Iterator["av.Packet[Any] | None"]:
    """The packets, with None at each seam. One whose reference is missing is flagged as corrupt."""
    units, before, gop = NalUnits.of(codec), None, _Gop()
    numbers = FrameNumbers() if codec.name == "h264" and frames_per_packet(codec) == 1 else None
    ahead: list[av.Packet[Any]] = []
    since_flag = _FLAG_REACH
    while (packet := ahead.pop(0) if ahead else next(packets, None)) is not None:
        jumps, flagged = timestamps_jump(before, packet, tick), since_flag < _FLAG_REACH
        skips = bool(units and numbers and numbers.skips(units.first_slice(bytes(packet))))
        seam = doubtful = False
        if not packet.is_keyframe:
            seam = jumps and (flagged or skips)  # otherwise only the recorder's clock has jumped
            doubtful = skips and bool(gop.packets)
        elif units and before is not None:
            jumps |= gop.overlaps(packet)
            if units.is_idr(bytes(packet)):
                seam = jumps and codec.has_b_frames
            else:
                seam, doubtful = skips, jumps or flagged
        if doubtful and not seam:
            ahead += islice(packets, _TRIAL_PACKETS - len(ahead))
            seam, gop = not _continues(gop.packets, [packet, *ahead], codec), _Gop()
        before, since_flag = packet, 0 if packet.is_corrupt else since_flag + 1
        if seam:
            yield None
        elif skips:
            packet.is_corrupt = True
            on_damage()
        if packet.is_keyframe or seam:
            gop = _Gop(keep=bool(units) and packet.is_keyframe)
        gop.add(packet)
        yield packet


class _Gop:
    """The packets since the last key frame. They are kept for a trial, unless they grow too large."""

    def __init__(self, keep: bool = False) -> None:
        self.packets: list[av.Packet[Any]] = []
        self._room, self._latest = MAX_GOP_BYTES * keep, -math.inf

    def add(self, packet: "av.Packet[Any]") -> None:
        self._room -= packet.size
        if self._room >= 0:
            self.packets.append(packet)
        else:
            self.packets.clear()
        if packet.pts is not None:
            self._latest = max(self._latest, packet.pts)

    def overlaps(self, key: "av.Packet[Any]") -> bool:
        return key.pts is not None and key.pts <= self._latest


def _continues(old: list["av.Packet[Any]"], new: list["av.Packet[Any]"], like: VideoCodecContext) -> bool:
    """Whether every new frame comes out, as when one recording was split and rejoined, or has lost a packet.

    From a key frame on, they must also come after the old ones.
    """
    codec = new_codec(like)
    is_new: list[bool] = []
    try:
        for index, packet in enumerate(chain(old, new, [None])):
            if numbered := packet and av.Packet(bytes(packet)):
                numbered.pts = index
            is_new += [(frame.pts or 0) >= len(old) for frame in codec.decode(numbered)]
    except av.FFmpegError:
        return False
    return sum(is_new) == len(new) and (not new[0].is_keyframe or all(is_new[-len(new) :]))
