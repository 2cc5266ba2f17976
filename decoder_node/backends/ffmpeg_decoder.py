"""FFmpeg's own decoder for a video, which counts the damage that it meets."""

from typing import Any

import av
from av.codec.context import Flags

from decoder_node.backends.intra_refresh import IntraRefresh
from decoder_node.sources.container import Video
from decoder_node.sources.packets.extra_codec import MAX_PIXELS, new_codec

_PIXELS_PER_THREAD = 2_500_000  # up to 1080p one thread keeps up, and wastes the least
_MAX_STRICT_FAILURES = 5  # in a row: some cameras have a harmless flaw in every picture

Skipped = int | None
"""Stands for a frame that is counted but not analysed. The value is its timestamp, if it has one."""


class Decoder:
    """Starts afresh, with the parameter sets that the stream's codec has seen so far."""

    def __init__(self, video: Video) -> None:
        self._video, self._camera, self.codec = video, video.source.camera, video.stream.codec_context
        self._refresh: IntraRefresh | None = None
        self._playing, self._failures, self._hevc = False, 0, self.codec.name == "hevc"
        self._had_key: bool | None = True if video.units else None  # H.264 and HEVC wait for one by themselves
        self._strict = self._camera and self.codec.name == "mjpeg"  # or it would paint what is missing grey
        if self.codec.is_open:
            self.codec.flush_buffers()
        else:
            self.codec.thread_count = min(4, 1 + self.codec.width * self.codec.height // _PIXELS_PER_THREAD)
            self.codec.thread_type = "AUTO"
            self.codec.options = MAX_PIXELS | ({"err_detect": "explode"} if self._strict else {})
        self.codec.flags &= ~Flags.output_corrupt

    def decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        """A packet of None flushes the codec, and returns the frames that it has held back."""
        if self._had_key is None and packet is not None:
            self._had_key = packet.is_keyframe
        try:
            frames, self._failures = self.codec.decode(packet), 0
        except av.FFmpegError:
            frames = []
            self._note_failure(packet)
        if self._camera and packet is not None and (recovered := self._recover(packet, frames)):
            frames = [recovered]
        self._had_key = self._had_key or any(frame.key_frame for frame in frames)
        if self._camera and not self._had_key:
            return []
        for frame in frames:
            if frame.is_corrupt or not self._had_key:
                self._video.on_damage()
            if not self._lacks_references(frame):
                self._video.note_frame(frame.width, frame.height)
        if frames and self._hevc:  # FFmpeg would drop a frame that lacks a reference, without a word
            self.codec.flags |= Flags.output_corrupt
        return frames

    def is_usable(self, frame: av.VideoFrame) -> bool:
        """Whether to analyse it. A file's damaged frame is analysed. A camera's is not, as a whole one follows soon."""
        return not (frame.is_corrupt and self._camera) and not self._lacks_references(frame)

    def _lacks_references(self, frame: av.VideoFrame) -> bool:
        return not self._had_key or (frame.is_corrupt and self._hevc)

    def _note_failure(self, packet: "av.Packet[Any] | None") -> None:
        being_joined = self._camera and not self._playing and packet is not None and not packet.is_keyframe
        if not being_joined:
            self._video.note_failure()
        self._failures += 1
        if self._strict:  # a slow camera is not hung up on before the lenient codec has had its turn
            self._video.note_frame(self.codec.width, self.codec.height)
        if self._strict and self._failures == _MAX_STRICT_FAILURES:
            self.codec, self._strict = new_codec(self.codec), False

    def _recover(self, packet: "av.Packet[Any]", frames: list[av.VideoFrame]) -> av.VideoFrame | None:
        if frames:
            self._playing = not self._lacks_references(frames[-1])
        if self._playing or not self._video.units or self._video.is_key_frame(packet):
            self._refresh = None
            return None
        self._refresh = self._refresh or IntraRefresh(self.codec, self._video.units)
        if not (recovered := self._refresh.recover(packet)):
            return None
        (self.codec, frame), self._playing = recovered, True
        return frame


def decode_alone(video: Video, packet: "av.Packet[Any]") -> av.VideoFrame | None:
    """Decode a key frame and flush the codec, which would otherwise hold it until more frames came."""
    decoder = Decoder(video)
    return next(filter(decoder.is_usable, decoder.decode(packet) + decoder.decode(None)), None)
