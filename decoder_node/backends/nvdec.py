"""Decoding, cropping and scaling on an NVIDIA GPU. Only the small picture comes back to the host."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, cast

import av
from av.video.codeccontext import VideoCodecContext

from common.bus.layout import Pixels
from common.errors import FramebusError
from decoder_node.backends.ffmpeg_decoder import decode_alone
from decoder_node.errors import DeviceLost
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Filled, Picture, Slots
from decoder_node.picture.placement import Placement
from decoder_node.sources.container import Video, is_leading

_CODECS = {"h264": "h264", "hevc": "hevc", "av1": "av1", "vp9": "vp9", "mpeg4": "mpeg4", "mpeg2video": "mpeg2"}
_HEADER_BYTES = 48  # of a key frame: enough to hold the picture's size, if it is there at all


def pictures(video: Video, slots: Slots, reference: Callable[[], av.VideoFrame]) -> Generator[Picture, None, None]:
    first, fitter = reference(), Fitter(slots.crop)

    def place(like: av.VideoFrame) -> Placement:
        return fitter.place(like, video.pixel_aspect, slots.canvas)

    def download(frame: av.VideoFrame, like: av.VideoFrame) -> Pixels:
        return fitter.paint(frame, place(like))

    def fill(frame: av.VideoFrame, like: av.VideoFrame) -> Filled:
        placement = place(like)
        return Filled(slots.write(fitter.paint(frame, placement)), placement, lambda: (frame, True))

    hidden: set[int | None] = set()  # by an edit list
    damaged: set[int | None] = set()  # and counted
    for frame, like in _frames(video, first, place, hidden, damaged):
        if frame.pts in hidden:
            continue
        video.note_frame(like.width, like.height)
        if frame.is_corrupt and frame.pts not in damaged:
            video.on_damage()
        skipped = video.source.camera and (frame.is_corrupt or frame.pts in damaged)
        damaged.discard(frame.pts)
        timestamp = None if first.pts is None else video.seconds(frame.pts)  # for a raw stream, NVDEC invents them
        yield Picture(
            "nvdec", timestamp, None if skipped else partial(fill, frame, like), download=partial(download, frame, like)
        )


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
    video: Video,
    like: av.VideoFrame,
    place: Callable[[av.VideoFrame], Placement],
    hidden: set[int | None],
    damaged: set[int | None],
) -> Iterator[tuple[av.VideoFrame, av.VideoFrame]]:
    """Each scaled frame, with a frame from FFmpeg that has its original size.

    A scaled frame does not say how large it was, so FFmpeg decodes each key frame that starts in a new way.
    The scaled size is fixed when the codec opens. After a change of canvas the codec is opened again at the next
    key frame, and until then the CPU scales the frames a second time.
    """
    codec, geometry, header = None, dict[str, str](), b""
    restart: av.Packet[Any] | None = None  # the key frame to start the next codec with
    repeats = 0

    def decode(packet: "av.Packet[Any] | None") -> Iterator[tuple[av.VideoFrame, av.VideoFrame]]:
        nonlocal repeats
        frames = _decode(video, codec, packet, like)
        fresh, repeats = frames[repeats:], max(0, repeats - len(frames))
        return ((frame, like) for frame in fresh)

    for packet in video.packets_from_key_frame(like.pts):
        if packet.is_discard:
            hidden.add(packet.pts)
        is_key = video.is_key_frame(packet)
        if is_key and header != (start := bytes(memoryview(packet)[:_HEADER_BYTES])):
            key, header = decode_alone(video, packet) if header else like, start
            if key is None:
                damaged.add(packet.pts)
            elif (key.width, key.height) != (like.width, like.height):
                yield from decode(None)
                codec, like, restart = None, key, None
        if restart is not None and not is_leading(packet, restart):  # leading frames need the old codec's references
            yield from decode(None)
            codec, repeats = open_codec(video, geometry := _geometry(like, place(like))), 1
            yield from decode(restart)
            restart = None
        codec = codec or open_codec(video, geometry := _geometry(like, place(like)))
        yield from decode(packet)
        order_is_known = video.seconds(packet.pts) is not None or not video.stream.codec_context.has_b_frames
        if is_key and order_is_known and geometry != _geometry(like, place(like)):
            restart = packet
    yield from decode(None)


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
