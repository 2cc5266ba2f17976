"""Decoding and scaling on the CPU, with FFmpeg."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain

import av

from common.bus.layout import Pixels
from decoder_node.backends import key_frames
from decoder_node.backends.ffmpeg_decoder import Decoder, Skipped
from decoder_node.backends.frame_skipping import FrameSkipper
from decoder_node.errors import NoPicture
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.original import HostOriginal
from decoder_node.picture.picture import Decode, Filled, Kept, Packets, Picture, Slots
from decoder_node.sources.container import Video


def open_decoder(video: Video, slots: Slots) -> Decode:
    fitter = Fitter(slots.crop)
    video.commit()
    if video.settings.key_frames_only and not video.stream.codec_context.codec.intra_only:
        read = key_frames.of_camera if video.source.camera else key_frames.of_recording
    else:
        read = _wanted_frames if video.settings.fps else _every_frame

    def download(frame: av.VideoFrame) -> Pixels:
        return fitter.fit(frame, video.pixel_aspect, slots.canvas)[0]

    def fill(frame: av.VideoFrame) -> Filled:
        pixels, placement = fitter.fit(frame, video.pixel_aspect, slots.canvas)
        return Filled(slots.write(pixels), placement, lambda: pixels, lambda: (frame, False))

    def keep(frame: av.VideoFrame) -> Kept:
        return Kept(HostOriginal(frame), fitter.place(frame, video.pixel_aspect, slots.canvas))

    def decode(packets: Packets) -> Generator[Picture, None, None]:
        for frame in read(video, packets):
            if isinstance(frame, av.VideoFrame):
                picture = Picture("software", video.seconds(frame.pts), partial(fill, frame))
                picture.download, picture.keep = partial(download, frame), partial(keep, frame)
                yield picture
                picture.fill = picture.download = picture.keep = frame = None  # so the codec can reuse its memory
            else:
                yield Picture("software", video.seconds(frame), None)

    return decode


def pictures(video: Video, slots: Slots) -> Generator[Picture, None, None]:
    yield from open_decoder(video, slots)(video.packets())


def frames(video: Video) -> Iterator[av.VideoFrame]:
    """Every frame that can be decoded, damaged or not."""
    decoder = Decoder(video)
    for packet in chain(video.packets(), [None]):
        yield from decoder.decode(packet)


def first_frame(video: Video) -> av.VideoFrame:
    """Decodes the first frame. A hardware decoder takes the rotation and the colour tags from it."""
    if (frame := next(frames(video), None)) is None:
        raise NoPicture(video.source.name)
    return frame


def _every_frame(video: Video, packets: Packets) -> Iterator[av.VideoFrame | Skipped]:
    decoder = Decoder(video)
    for packet in chain(packets, [None]):
        yield from [frame if decoder.is_usable(frame) else frame.pts for frame in decoder.decode(packet)]


def _wanted_frames(video: Video, packets: Packets) -> Iterator[av.VideoFrame | Skipped]:
    decoder = Decoder(video)
    skipper = FrameSkipper(video, decoder)
    for packet in chain(packets, [None]):
        if packet is not None and not skipper.should_decode(packet):
            yield packet.pts
            continue
        for frame in decoder.decode(packet):
            yield from skipper.skipped_before(frame)
            yield frame if decoder.is_usable(frame) else frame.pts
    yield from skipper.skipped_before(None)
