"""Decoding and scaling on the CPU, with FFmpeg."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import av

from decoder_node.fitting import Fitter
from decoder_node.opening import MAX_PIXELS
from decoder_node.picture import Picture, Placement, Slots
from decoder_node.video import Video

_PIXELS_A_THREAD = 2_500_000  # up to 1080p one thread keeps up, and wastes the least


def pictures(video: Video, slots: Slots) -> Iterator[Picture]:
    fitter = Fitter(slots.canvas, slots.crop)

    def fill(frame: av.VideoFrame) -> tuple[int, Placement] | None:
        if frame.is_corrupt and video.source.camera:  # a whole frame will be along in a moment
            return None
        planes, placement = fitter.fit(frame, video.pixel_aspect)
        return slots.write(planes), placement

    video.commit()
    for frame in frames(video):
        yield Picture("software", frame.time, partial(fill, frame))


def frames(video: Video) -> Iterator[av.VideoFrame]:
    """Every frame that can be had. Damage is reported and skipped."""
    codec = video.stream.codec_context
    if codec.is_open:  # it has been asked for a first frame already
        codec.flush_buffers()
    else:
        codec.thread_count = min(4, 1 + codec.width * codec.height // _PIXELS_A_THREAD)
        codec.thread_type, codec.options = "AUTO", dict(MAX_PIXELS)
    for packet in chain(video.packets(), [None]):
        try:
            decoded = codec.decode(packet)
        except av.FFmpegError:
            video.on_damage()
            continue
        for frame in decoded:
            video.note_frame(frame.width, frame.height)
            if frame.is_corrupt:
                video.on_damage()
            frame.time_base = video.stream.time_base  # frames from the final flush have none
            yield frame
