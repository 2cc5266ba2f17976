"""Makes an extra FFmpeg decoder for a stream, to try packets without disturbing the stream's own decoder."""

from typing import cast

import av
from av.video.codeccontext import VideoCodecContext

from common.geometry import MAX_SIDE

MAX_PIXELS = {"max_pixels": str((MAX_SIDE + 64) ** 2)}  # FFmpeg refuses a larger frame before allocating it


def new_codec(like: VideoCodecContext) -> VideoCodecContext:
    """It has one thread, because each further thread would delay the frames by one."""
    codec = cast(VideoCodecContext, av.CodecContext.create(like.name, "r"))
    codec.extradata, codec.options, codec.thread_count = like.extradata, dict(MAX_PIXELS), 1
    return codec
