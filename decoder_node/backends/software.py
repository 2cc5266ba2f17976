"""Decoding and scaling on the CPU, with FFmpeg."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain
from typing import Any

import av
from av.video.codeccontext import VideoCodecContext

from decoder_node.backends.frame_skipping import FrameSkipper, key_frames
from decoder_node.errors import SourceError
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Filled, Picture, Slots
from decoder_node.sources.container import Video
from decoder_node.sources.demuxer import MAX_PIXELS

_PIXELS_PER_THREAD = 2_500_000  # up to 1080p one thread keeps up, and wastes the least

Skipped = int | None
"""A frame that was not decoded: its timestamp, if it has one."""


def pictures(video: Video, slots: Slots) -> Generator[Picture, None, None]:
    fitter = Fitter(slots.crop)

    def fill(frame: av.VideoFrame) -> Filled | None:
        if frame.is_corrupt and video.source.camera:  # a whole frame will be along in a moment
            return None
        planes, placement = fitter.fit(frame, video.pixel_aspect, slots.canvas)
        return Filled(slots.write(planes), placement, lambda: (frame, False))

    video.commit()
    read = _key_frames if video.settings.key_frames_only else _wanted_frames if video.settings.fps else frames
    for frame in read(video):
        if isinstance(frame, av.VideoFrame):
            yield (picture := Picture("software", video.seconds(frame.pts), partial(fill, frame)))
            picture.fill = frame = None  # so that the codec can use its memory for the next
        else:
            yield Picture("software", video.seconds(frame), None)


def frames(video: Video) -> Iterator[av.VideoFrame]:
    """Every frame that can be decoded. Damage is reported and skipped."""
    codec = _codec(video)
    for packet in chain(video.packets(), [None]):
        yield from _decode(video, codec, packet)


def first_frame(video: Video) -> av.VideoFrame:
    """For a hardware decoder, which needs FFmpeg to tell it the rotation and the colours."""
    if (frame := next(frames(video), None)) is None:
        raise SourceError(f"{video.source.name}: no picture in it could be decoded")
    return frame


def decode_alone(video: Video, packet: "av.Packet[Any]") -> av.VideoFrame | None:
    """Decode a key frame and flush the codec, which would otherwise hold it until more frames came."""
    codec = _codec(video)
    return next(iter(_decode(video, codec, packet) + _decode(video, codec, None)), None)


def _wanted_frames(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    codec = _codec(video)
    skipper = FrameSkipper(video, codec)
    for packet in chain(video.packets(), [None]):
        if packet is not None and not skipper.should_decode(packet):
            yield packet.pts
            continue
        for frame in _decode(video, codec, packet):
            yield from skipper.skipped_before(frame)
            yield frame
    yield from skipper.skipped_before(None)


def _key_frames(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    for packet, is_key in key_frames(video):  # the others come in stored order, so their timestamps would only mislead
        yield decode_alone(video, packet) if is_key else None


def _codec(video: Video) -> VideoCodecContext:
    codec = video.stream.codec_context
    if codec.is_open:
        codec.flush_buffers()
    else:
        codec.thread_count = min(4, 1 + codec.width * codec.height // _PIXELS_PER_THREAD)
        codec.thread_type, codec.options = "AUTO", dict(MAX_PIXELS)
    return codec


def _decode(video: Video, codec: VideoCodecContext, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
    try:
        decoded = codec.decode(packet)
    except av.FFmpegError:
        video.on_damage()
        return []
    for frame in decoded:
        video.note_frame(frame.width, frame.height)
        if frame.is_corrupt:
            video.on_damage()
    return decoded
