"""Compares the timestamps of packets."""

from typing import Any

import av

from decoder_node.sources.timing import MAX_STEP

_SHORTEST_STEP = 0.0011  # the coarsest tick that is no frame's duration is a millisecond


def decoding_time(packet: "av.Packet[Any]", tick: float) -> float | None:
    """The packet's DTS in seconds, or its PTS if it has none. `tick` is the stream's time base."""
    stamp = packet.pts if packet.dts is None else packet.dts
    return None if stamp is None else stamp * tick


def timestamps_jump(before: "av.Packet[Any] | None", packet: "av.Packet[Any]", tick: float) -> bool:
    """Whether the DTS goes back, or far ahead. So does a tiny step, by which a muxer keeps joined parts in order."""
    if before is None or (last := before.dts) is None or (dts := packet.dts) is None:
        return False
    return not _SHORTEST_STEP < (dts - last) * tick <= MAX_STEP


def is_leading(packet: "av.Packet[Any]", key: "av.Packet[Any]") -> bool:
    """Whether a frame that is stored after a key frame is shown before it, as in an open GOP."""
    return key.pts is not None and packet.pts is not None and packet.pts < key.pts
