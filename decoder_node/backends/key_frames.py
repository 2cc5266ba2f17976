"""`--key-frames-only`: decodes the key frames, and counts the others so that frame indices stay right."""

from collections.abc import Iterable, Iterator
from typing import Any

import av

from decoder_node.backends.ffmpeg_decoder import Decoder, Skipped, decode_alone
from decoder_node.backends.gops import has_known_order, in_display_order, in_groups
from decoder_node.picture.picture import Packets
from decoder_node.sources.container import Video
from decoder_node.sources.packets.losses import frames_per_packet
from decoder_node.sources.packets.seams import MAX_GOP_BYTES
from decoder_node.sources.packets.timestamps import timestamps_jump


def of_camera(video: Video, packets: Packets) -> Iterator[av.VideoFrame | Skipped]:
    """Skipped frames get no timestamp, because they arrive in the order of decoding and not of display."""
    started = False
    for key, *leading in in_groups(video, packets):
        if started:
            yield from [None] * len(leading)
        frame = decode_alone(video, key) if video.is_key_frame(key) else None
        if started := started or frame is not None:
            yield frame


def of_recording(video: Video, packets: Packets) -> Iterator[av.VideoFrame | Skipped]:
    """Counts the packets from one key frame to the next, if each is sure to be one frame. Otherwise it decodes them.

    So the codec itself tells which frames there are at the start, at a seam, and around an edit.
    """
    countable = frames_per_packet(video.stream.codec_context) == 1
    decoding: _Decoding | None = _Decoding(video, None)
    last_key = before = None
    held: list[av.Packet[Any]] = []
    held_bytes = 0
    for group in in_groups(video, packets):
        key = group[0] if video.is_key_frame(group[0]) else None
        regular = key is None or has_known_order(video, group)
        for packet in group:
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
                yield from in_display_order(packet for packet in held if packet is not key)
                yield decode_alone(video, key) or key.pts
            decoding, last_key, held, held_bytes = None, key, [], 0
    yield from decoding.feed([None]) if decoding else in_display_order(held)


class _Decoding:
    """Decodes every frame, and gives only the key frames. It begins at the key frame `start`, but does not give it."""

    def __init__(self, video: Video, start: "av.Packet[Any] | None") -> None:
        self._decoder = Decoder(video)
        self._start_is_held = start is not None and not self._decoder.decode(start)

    def feed(self, packets: Iterable["av.Packet[Any] | None"]) -> Iterator[av.VideoFrame | Skipped]:
        for frame in (frame for packet in packets for frame in self._decoder.decode(packet)):
            if not self._start_is_held:
                yield frame if frame.key_frame and self._decoder.is_usable(frame) else frame.pts
            self._start_is_held = False
