"""Decides which packets are decoded: all while something moves, and otherwise the key frames.

Every run of packets starts at a key frame, and has all that follow it. So no frame lacks a reference.
"""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any, Literal

import av

from decoder_node.backends.gops import in_display_order
from decoder_node.doze.channel import DozingChannel
from decoder_node.doze.groups import Group, Groups
from decoder_node.doze.packet_sizes import PacketSizes
from decoder_node.picture.picture import Decode, Picture
from decoder_node.sources.container import Video
from decoder_node.sources.packets.losses import frames_per_packet
from decoder_node.sources.packets.seams import MAX_GOP_BYTES

MAX_GOP_SECONDS = 12.0
_STILL_SECONDS = 0.999
_LOOK_SECONDS = 0.45  # between two key frames that are compared: in MJPEG every frame is one
_MAX_FAILED_KEY_FRAMES, _RETRY_SECONDS = 3, 60.0
_TOO_FAR_APART = f"its key frames are over {MAX_GOP_SECONDS:g} s or {MAX_GOP_BYTES >> 20} MB apart, or it has none"


def pictures(channel: DozingChannel, video: Video, decode: Decode) -> Generator[Picture, None, None]:
    """Yields a picture for each frame, in order. The caller passes those that it analyses to the channel's gate."""
    try:
        yield from _Dozer(channel, video, decode).pictures()
    finally:
        channel.report(dozing=False)


class _Dozer:
    def __init__(self, channel: DozingChannel, video: Video, decode: Decode) -> None:
        self._channel, self._video, self._decode = channel, video, decode
        self._gate, self._backlog = channel.gate, channel.backlog
        self._groups, self._sizes = Groups(video), PacketSizes()
        self._base: Group | None = None  # the key frame whose picture was the last to be given, while not awake
        self._kept: deque[Group] = deque()  # what has come since
        self._failures, self._failed_at = 0, 0.0

    def pictures(self) -> Generator[Picture, None, None]:
        while True:
            self._channel.report(dozing=False)
            yield from self._stay_awake()
            if self._base is None:
                break
            yield from self._shed(self._base) if self._backlog.shedding else self._doze(self._base)
            if self._kept:
                now = time.monotonic()
                self._backlog.wake(now - self._kept[-1].arrival, now)
        if self._groups.error:
            raise self._groups.error

    @property
    def _is_still(self) -> bool:
        return self._gate.still_for >= _STILL_SECONDS

    def _stay_awake(self) -> Generator[Picture, None, None]:
        """Decodes every frame, until the video ends or the channel can doze or shed from a key frame, the new base."""
        base, self._base = self._base, None
        again = base.packets[:1] if base else []
        with closing(self._decode(chain(again, self._packets_until_rest(base)))) as pictures:
            for index, picture in enumerate(pictures):
                given_before = index == 0 and base and self._shows(picture, base.packets[0])
                if not given_before:
                    yield picture

    def _shows(self, picture: Picture, packet: "av.Packet[Any]") -> bool:
        shown_at = self._video.seconds(packet.pts)
        return shown_at is None or picture.timestamp is None or abs(picture.timestamp - shown_at) < 1e-4

    def _packets_until_rest(self, key: Group | None) -> Iterator["av.Packet[Any]"]:
        while self._kept:
            group = self._kept.popleft()
            key = group if group.is_key else key
            self._video.timeline.arrival = group.arrival
            yield from group.packets
        size, obstacle = 0, ""
        for group in self._read():
            yield from group.packets
            size, key = size + group.size, key or group
            if _too_long(key, group, size):
                obstacle = _TOO_FAR_APART
            elif group.is_key:
                obstacle = self._obstacle(group)
            if group.is_key:
                size, key = 0, group
            if obstacle and self._is_still:
                self._channel.report_obstacle(obstacle)
            if group.is_key and not obstacle and (self._is_still or self._sheds_after(group)):
                self._base = group
                return

    def _obstacle(self, key: Group) -> str:
        if frames_per_packet(self._video.stream.codec_context) != 1:
            return "only progressive H.264, HEVC, VP9, AV1, MPEG-1, MPEG-2 and MJPEG can doze"
        if self._failures >= _MAX_FAILED_KEY_FRAMES and key.seconds < self._failed_at + _RETRY_SECONDS:
            return "its key frames cannot be decoded alone"
        return key.flaw if self._groups.stands_alone(key) else "its key frames lack their parameter sets"

    def _sheds_after(self, key: Group) -> bool:
        if key.arrival:
            self._backlog.note_key_frame((now := time.monotonic()) - key.arrival, now)
        return self._backlog.shedding

    def _doze(self, base: Group) -> Iterator[Picture]:
        """Decodes only key frames, until there is a reason to wake. The kept packets are then decoded."""
        with self._decoded_alone(base) as picture:  # `--fps` may have kept it from the gate
            if not (picture and self._channel.is_unchanged(picture)):
                return
        self._channel.report(dozing=True)
        while self._is_still and (key := self._keep_until_key_frame(base)):
            with self._decoded_alone(key) as picture:
                if not (picture and self._channel.is_unchanged(picture)):
                    return
                yield from self._undecoded(picture.decoder, "unchanged")
                yield picture
            self._base = base = key

    def _shed(self, base: Group) -> Iterator[Picture]:
        while key := self._keep_until_key_frame(base):
            with self._decoded_alone(key) as picture:
                if not picture:
                    return
                yield from self._undecoded(picture.decoder, "shed")
                yield picture
            self._base = base = key
            if not self._sheds_after(key):
                return

    @contextmanager
    def _decoded_alone(self, key: Group) -> Iterator[Picture | None]:
        self._video.timeline.arrival = key.arrival
        with closing(self._decode(key.packets[:1])) as pictures:
            picture = next(pictures, None)
            if picture and picture.fill:
                self._failures = 0
                yield picture
            else:
                self._failures, self._failed_at = self._failures + 1, key.seconds
                yield None
            deque(pictures, maxlen=0)  # a back end finishes one run before it starts the next

    def _keep_until_key_frame(self, base: Group) -> Group | None:
        """Keeps packets up to the next key frame to compare, and returns that. None if the channel must wake first."""
        codec, size = self._video.stream.codec_context, 0
        self._sizes.calibrate(base.seconds - self._gate.still_for, base.packets[0].size)
        for group in self._read():
            self._kept.append(group)
            self._video.note_frame(codec.width, codec.height)  # the camera is alive
            size += group.size
            if group.flaw or _too_long(base, group, size) or not self._groups.stands_alone(base):
                break
            if self._sizes.jumped and not self._backlog.shedding:
                break
            if group.is_key and group.since(base) >= _LOOK_SECONDS:
                return group if self._groups.stands_alone(group) else None
        return None

    def _undecoded(self, decoder: str, why: Literal["unchanged", "shed"]) -> Iterator[Picture]:
        """The frames that are shown before the last kept key frame. Their packets are dropped."""
        kept, self._kept, video = self._kept, deque(), self._video
        frames = [(group.arrival, packet) for group in kept for packet in group.packets]
        del frames[-len(kept[-1].packets)]
        packets = [packet for _, packet in frames]
        stamps = in_display_order(packets) if video.stream.codec_context.has_b_frames else [p.pts for p in packets]
        for (arrival, _), stamp in zip(frames, stamps, strict=True):
            video.timeline.arrival = arrival
            yield Picture(decoder, video.seconds(stamp), None, passed_over=why)
        video.timeline.arrival = kept[-1].arrival

    def _read(self) -> Iterator[Group]:
        for group in self._groups:
            if not group.is_key:
                self._sizes.note(group.size, group.seconds)
            yield group


def _too_long(key: Group, group: Group, size: int) -> bool:
    return group.since(key) > MAX_GOP_SECONDS or size > MAX_GOP_BYTES
