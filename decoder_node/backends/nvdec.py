"""Decoding, cropping and scaling on an NVIDIA GPU. Only the small picture comes back to the host."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain
from typing import Any, cast

import av
from av.video.codeccontext import VideoCodecContext

from common.errors import FramebusError
from common.gpu.comparison import TOLERANCE, difference
from decoder_node.backends import software
from decoder_node.errors import DeviceLost
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Filled, Picture, Placement, Slots
from decoder_node.sources.container import Video

_CODECS = {"h264": "h264", "hevc": "hevc", "av1": "av1", "vp9": "vp9", "mpeg4": "mpeg4", "mpeg2video": "mpeg2"}
_HEADER_BYTES = 48  # of a key frame: enough to hold the picture's size, if it is there at all


def pictures(video: Video, slots: Slots) -> Generator[Picture, None, None]:
    """A GPU that cannot do the job, or whose picture is not like FFmpeg's, fails before the first one."""
    reference, fitter = software.first_frame(video), Fitter(slots.canvas, slots.crop)
    expected, placement = Fitter(slots.canvas, slots.crop).fit(reference, video.pixel_aspect)

    def fill(frame: av.VideoFrame, placement: Placement) -> Filled:
        return Filled(slots.write(fitter.paint(frame, placement)), placement, lambda: (frame, True))

    hidden: set[int | None] = set()  # by an edit list
    frames = (pair for pair in _frames(video, fitter, reference, hidden) if pair[0].pts not in hidden)
    if (first := next(frames, None)) is None:
        raise FramebusError("the GPU decoded no frame")
    if (error := difference(fitter.paint(*first), expected, placement.rect)) > TOLERANCE:
        raise FramebusError(f"its first picture differs from FFmpeg's by {error:.0f} levels")
    for frame, placement in chain([first], frames):
        video.note_frame(placement.width, placement.height)
        timestamp = None if reference.pts is None else video.seconds(frame.pts)  # for a raw stream, NVDEC makes them up
        yield Picture("nvdec", timestamp, partial(fill, frame, placement))


def open_codec(video: Video, options: dict[str, str]) -> VideoCodecContext:
    name = video.stream.codec_context.codec.canonical_name
    if name not in _CODECS:
        raise FramebusError(f"NVDEC is not used for {name}")
    try:
        codec = cast(VideoCodecContext, av.CodecContext.create(f"{_CODECS[name]}_cuvid", "r"))
        codec.extradata, codec.options = video.stream.codec_context.extradata, options
        if not video.stream.codec_context.has_b_frames:  # else it would keep four frames back
            codec.flags |= av.codec.context.Flags.low_delay
        codec.open()
    except (av.FFmpegError, ValueError):
        raise FramebusError(f"NVDEC does not open: it needs an NVIDIA GPU that has {name}, and its driver") from None
    return codec


def _frames(
    video: Video, fitter: Fitter, reference: av.VideoFrame, hidden: set[int | None]
) -> Iterator[tuple[av.VideoFrame, Placement]]:
    """Scaled frames do not say how large they were, so FFmpeg looks at each key frame that starts in a new way."""
    codec, header = None, b""
    placement = fitter.place(reference, video.pixel_aspect)
    for packet in video.packets():
        if packet.is_discard:
            hidden.add(packet.pts)
        if packet.is_keyframe and header != (start := bytes(memoryview(packet)[:_HEADER_BYTES])):
            key, header = software.decode_alone(video, packet) if header else None, start
            if key and (key.width, key.height) != (reference.width, reference.height):
                yield from ((frame, placement) for frame in _decode(video, codec, None, reference))
                codec, reference, placement = None, key, fitter.place(key, video.pixel_aspect)
        codec = codec or open_codec(video, _geometry(reference, placement))
        yield from ((frame, placement) for frame in _decode(video, codec, packet, reference))
    yield from ((frame, placement) for frame in _decode(video, codec, None, reference))


def _geometry(frame: av.VideoFrame, placement: Placement) -> dict[str, str]:
    options = {"resize": "{}x{}".format(*placement.orientation.size(placement.rect.width, placement.rect.height))}
    if part := placement.stored_crop:
        bottom, right = frame.height - part.y - part.height, frame.width - part.x - part.width
        options["crop"] = f"{part.y}x{bottom}x{part.x}x{right}"
    return options


def _decode(
    video: Video, codec: VideoCodecContext | None, packet: "av.Packet[Any] | None", reference: av.VideoFrame
) -> list[av.VideoFrame]:
    try:
        frames = codec.decode(packet) if codec else []
    except av.error.InvalidDataError:
        video.on_damage()
        return []
    except av.FFmpegError as error:
        raise DeviceLost(f"NVDEC failed: {error.strerror}") from None
    for frame in frames:
        frame.colorspace, frame.color_range = reference.colorspace, reference.color_range
    return frames
