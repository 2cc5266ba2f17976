"""Decoding and scaling on the CPU, with FFmpeg."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import chain

import av

from decoder_node.backends import key_frames
from decoder_node.backends.ffmpeg_decoder import Decoder, Skipped
from decoder_node.backends.frame_skipping import FrameSkipper
from decoder_node.errors import NoPicture
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.picture import Filled, Picture, Slots
from decoder_node.sources.container import Video


def pictures(video: Video, slots: Slots) -> Generator[Picture, None, None]:
    fitter = Fitter(slots.crop)

    def fill(frame: av.VideoFrame) -> Filled:
        planes, placement = fitter.fit(frame, video.pixel_aspect, slots.canvas)
        return Filled(slots.write(planes), placement, lambda: (frame, False))

    video.commit()
    if video.settings.key_frames_only and not video.stream.codec_context.codec.intra_only:
        read = key_frames.of_camera if video.source.camera else key_frames.of_recording
    else:
        read = _wanted_frames if video.settings.fps else _every_frame
    for frame in read(video):
        if isinstance(frame, av.VideoFrame):
            yield (picture := Picture("software", video.seconds(frame.pts), partial(fill, frame)))
            picture.fill = frame = None  # so that the codec can use its memory for the next
        else:
            yield Picture("software", video.seconds(frame), None)


def frames(video: Video) -> Iterator[av.VideoFrame]:
    """Every frame that can be decoded, damaged or not."""
    decoder = Decoder(video)
    for packet in chain(video.packets(), [None]):
        yield from decoder.decode(packet)


def first_frame(video: Video) -> av.VideoFrame:
    """For a hardware decoder, which needs FFmpeg to tell it the rotation and the colours."""
    if (frame := next(frames(video), None)) is None:
        raise NoPicture(video.source.name)
    return frame


def _every_frame(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    decoder = Decoder(video)
    for packet in chain(video.packets(), [None]):
        yield from [frame if decoder.is_true(frame) else frame.pts for frame in decoder.decode(packet)]


def _wanted_frames(video: Video) -> Iterator[av.VideoFrame | Skipped]:
    decoder = Decoder(video)
    skipper = FrameSkipper(video, decoder)
    for packet in chain(video.packets(), [None]):
        if packet is not None and not skipper.should_decode(packet):
            yield packet.pts
            continue
        for frame in decoder.decode(packet):
            yield from skipper.skipped_before(frame)
            yield frame if decoder.is_true(frame) else frame.pts
    yield from skipper.skipped_before(None)
