"""Finds where recordings were joined without re-encoding, and the decoder has to start afresh.

Otherwise it would build the second part's first frames on the first part's last, and mix up their order.
"""

import math
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.sources.demuxer import new_codec
from decoder_node.sources.packets.nal_units import NalUnits
from decoder_node.sources.timing import MAX_STEP

MAX_GOP_BYTES = 1 << 25
_FLAG_REACH = 3  # MPEG-TS flags a break in its counters on a packet or two before the break
_TRIAL_PACKETS = 10
_FINE_TICKS = 1000  # a second


def timestamps_jump(before: "av.Packet[Any] | None", packet: "av.Packet[Any]") -> bool:
    """A muxer that joins overlapping parts keeps their timestamps in order by steps of one tick."""
    if before is None or before.dts is None or packet.dts is None:
        return False
    step, tick = packet.dts - before.dts, packet.time_base
    squeezed = step == 1 and tick.denominator >= _FINE_TICKS * tick.numerator
    return step <= 0 or squeezed or step * tick.numerator > MAX_STEP * tick.denominator


def mark_seams(packets: Iterator["av.Packet[Any]"], codec: VideoCodecContext) -> Iterator["av.Packet[Any] | None"]:
    """The packets, with None at each seam."""
    units, before = NalUnits.of(codec), None
    gop: list[av.Packet[Any]] = []  # of an open GOP, for a trial
    ahead: list[av.Packet[Any]] = []
    gop_bytes, since_flag, latest = 0, _FLAG_REACH, -math.inf
    while (packet := ahead.pop(0) if ahead else next(packets, None)) is not None:
        jumps, flagged = timestamps_jump(before, packet), since_flag < _FLAG_REACH
        if not packet.is_keyframe:
            seam = jumps and flagged  # with no flag, only the recorder's clock has jumped
        elif units is None or before is None:
            seam = False
        else:
            jumps |= packet.pts is not None and packet.pts <= latest
            if units.is_idr(bytes(packet)):
                seam = jumps and codec.has_b_frames
            elif seam := jumps or flagged:
                ahead += islice(packets, _TRIAL_PACKETS - len(ahead))
                gap = not gop or units.breaks_count([bytes(each) for each in (*gop[-_TRIAL_PACKETS:], packet)])
                seam = gap or not _continues(gop, [packet, *ahead], codec)
        if seam:
            yield None
        if packet.is_keyframe or seam:
            gop, gop_bytes, latest = [], 0, -math.inf
        if units and (gop or packet.is_keyframe):
            gop_bytes += packet.size
            gop.append(packet)
        if gop_bytes > MAX_GOP_BYTES:
            gop.clear()
        if packet.pts is not None:
            latest = max(latest, packet.pts)
        before, since_flag = packet, 0 if packet.is_corrupt else since_flag + 1
        yield packet


def _continues(old: list["av.Packet[Any]"], new: list["av.Packet[Any]"], like: VideoCodecContext) -> bool:
    """Whether every new frame comes out whole, and after the old ones, as when one recording was split and rejoined."""
    codec = new_codec(like)
    is_new: list[bool] = []
    try:
        for index, packet in enumerate(chain(old, new, [None])):
            if numbered := packet and av.Packet(bytes(packet)):
                numbered.pts = index
            is_new += [(frame.pts or 0) >= len(old) and not frame.is_corrupt for frame in codec.decode(numbered)]
    except av.FFmpegError:
        return False
    return is_new[-len(new) :] == [True] * len(new)
