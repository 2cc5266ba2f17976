"""`--key-frames-only`: decodes the key frames, and counts the others so that frame indices stay right."""

from collections.abc import Iterable, Iterator
from typing import Any

import av

from decoder_node.backends.ffmpeg_decoder import Decoder, Skipped, decode_alone
from decoder_node.sources.container import Video, is_leading
from decoder_node.sources.packets.losses import frames_per_packet
from decoder_node.sources.packets.seams import MAX_GOP_BYTES, timestamps_jump

_MAX_LEADING = 16


def of_camera(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    """The others come in stored order, so their timestamps would only mislead."""
    started = False
    for key, *leading in _in_groups(video):
        if started:
            yield from [None] * len(leading)
        frame = decode_alone(video, key) if video.is_key_frame(key) else None
        if started := started or frame is not None:
            yield frame


def of_recording(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    """Counts the packets from one key frame to the next, if each is sure to be one frame. Otherwise it decodes them.

    So the codec itself tells which frames there are at the start, at a seam, and around an edit.
    """
    countable = frames_per_packet(video.stream.codec_context) == 1
    decoding: _Decoding | None = _Decoding(video, None)
    last_key = before = None
    held: list[av.Packet[Any]] = []
    held_bytes = 0
    for packets in _in_groups(video):
        key = packets[0] if video.is_key_frame(packets[0]) else None
        regular = key is None or _has_its_place(video, packets)
        for packet in packets:
            regular &= not (packet.is_discard or packet.is_corrupt or timestamps_jump(before, packet, video.tick))
            held.append(before := packet)
            held_bytes += packet.size
        if decoding is None and not (regular and held_bytes < MAX_GOP_BYTES):
            decoding = _Decoding(video, last_key)
        if decoding:
            yield from decoding.feed(held)
            held.clear()
        if key is not None and countable and regular:
            if decoding:
                yield from decoding.feed([None])
            else:
                yield from _in_display_order(packet for packet in held if packet is not key)
                yield decode_alone(video, key) or key.pts
            decoding, last_key, held, held_bytes = None, key, [], 0
    yield from decoding.feed([None]) if decoding else _in_display_order(held)


class _Decoding:
    """Decodes every frame, and gives only the key frames. `start` is one that has had its turn."""

    def __init__(self, video: Video, start: "av.Packet[Any] | None") -> None:
        self._decoder = Decoder(video)
        self._start_is_held = start is not None and not self._decoder.decode(start)

    def feed(self, packets: Iterable["av.Packet[Any] | None"]) -> Iterator[av.VideoFrame | Skipped]:
        for frame in (frame for packet in packets for frame in self._decoder.decode(packet)):
            if not self._start_is_held:
                yield frame if frame.key_frame and self._decoder.is_true(frame) else frame.pts
            self._start_is_held = False


def _in_groups(video: Video) -> Iterator[list["av.Packet[Any]"]]:
    """A key frame with the frames that may be shown before it, or else a single packet."""
    group: list[av.Packet[Any]] = []
    for packet in video.packets():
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


def _has_its_place(video: Video, group: list["av.Packet[Any]"]) -> bool:
    """Whether it is known which frames are shown before the group's key frame."""
    key, *others = group
    if video.seconds(key.pts) is not None:
        return len(others) < _MAX_LEADING and all(is_leading(packet, key) for packet in others)
    return not video.stream.codec_context.has_b_frames or (
        video.units is not None and video.units.is_shown_first(bytes(key))
    )


def _in_display_order(packets: Iterable["av.Packet[Any]"]) -> list[Skipped]:
    stamps = [packet.pts for packet in packets]
    return stamps if None in stamps else sorted(stamps, key=lambda pts: pts or 0)
