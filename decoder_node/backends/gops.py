"""What the packets tell of a GOP without being decoded: where it starts, and in what order its frames are shown."""

from collections.abc import Iterator
from typing import Any

import av

from decoder_node.backends.ffmpeg_decoder import Skipped
from decoder_node.picture.picture import Packets
from decoder_node.sources.container import Video
from decoder_node.sources.packets.timestamps import is_leading, timestamps_jump

_MAX_LEADING = 16


def in_groups(video: Video, packets: Packets) -> Iterator[list["av.Packet[Any]"]]:
    """Yields each key frame together with its leading frames, and every other packet alone."""
    group: list[av.Packet[Any]] = []
    for packet in packets:
        is_key = video.is_key_frame(packet)
        if group and (is_key or len(group) > _MAX_LEADING or not _may_lead(video, packet, group)):
            yield group
            group = []
        if group or (is_key and video.stream.codec_context.has_b_frames):
            group.append(packet)
        else:
            yield [packet]
    if group:
        yield group


def _may_lead(video: Video, packet: "av.Packet[Any]", group: list["av.Packet[Any]"]) -> bool:
    """Matroska has no negative timestamps, so at the start of a cut the leading frames have none."""
    key = group[0]
    unsure = packet.pts in (None, key.pts) or timestamps_jump(group[-1], packet, video.tick)
    return video.seconds(key.pts) is not None and (unsure or is_leading(packet, key))


def has_known_order(video: Video, group: list["av.Packet[Any]"]) -> bool:
    """Whether it is known which frames are shown before the group's key frame."""
    key, *others = group
    if video.seconds(key.pts) is not None:
        return len(others) < _MAX_LEADING and all(is_leading(packet, key) for packet in others)
    return not video.stream.codec_context.has_b_frames or (
        video.units is not None and video.units.is_shown_first(bytes(key))
    )


def in_display_order(packets: Packets) -> list[Skipped]:
    stamps = [packet.pts for packet in packets]
    return stamps if None in stamps else sorted(stamps, key=lambda pts: pts or 0)
