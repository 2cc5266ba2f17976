"""An H.264 MP4 of the analysed frames, each at its own time, with boxes, zones, lines and running counts."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from PIL import Image

from common.errors import FramebusError
from framebus_tools.analytics.drawing import Overlay
from framebus_tools.analytics.export.footage import footage_of
from framebus_tools.analytics.export.sequences import Sequence
from framebus_tools.analytics.export.tracking import Tracking
from framebus_tools.site.shapes import Rules

_TICK = Fraction(1, 90_000)
_BT709 = 1  # FFmpeg's number for that matrix, in a stream's header
# Without B-frames, packets come in the order of their pictures, and no edit list is needed.
_X264 = {"crf": "21", "preset": "veryfast", "bf": "0"}


def write(
    sequence: Sequence, rules: Rules, source: str, path: Path, font: str | None, on_frame: Callable[[], None]
) -> None:
    tracking, shapes = Tracking(sequence, rules), rules.shapes
    try:
        with footage_of(source) as footage, av.open(f"file:{path}", "w", "mp4", {"movflags": "+faststart"}) as mp4:
            encoder = _Encoder(mp4, footage.interval)
            for frame in sequence:
                picture, rect, seconds = footage.show(frame)
                overlay = Overlay(picture, rect, font)
                overlay.shapes(shapes)
                overlay.boxes(frame, tracking.step(frame), colour_by_track=True)
                overlay.panel(tracking.counts())
                encoder.add(picture, seconds)
                on_frame()
            encoder.encode(None)
    except av.FFmpegError as error:
        raise FramebusError(f"cannot write the video of {sequence.name}: {error.strerror}") from None


class _Encoder:
    """The frame rate is variable. The last picture lasts as long as the one before it."""

    def __init__(self, container: OutputContainer, interval: float) -> None:
        self._container, self._reformatter = container, VideoReformatter()
        self._stream = container.add_stream("libx264", Fraction(1 / interval).limit_denominator(1001), _X264)
        self._codec = codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base, self._stream.time_base = "yuv420p", _TICK, _TICK
        codec.colorspace, codec.color_range = _BT709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._start: float | None = None
        self._pts, self._duration = 0, round(interval / _TICK)

    def add(self, picture: Image.Image, seconds: float) -> None:
        if self._start is None:
            self._start, (self._codec.width, self._codec.height) = seconds, picture.size
        else:
            self._duration = max(1, round((seconds - self._start) / _TICK) - self._pts)
            self._pts += self._duration
        frame = self._reformatter.reformat(
            av.VideoFrame.from_image(picture),  # type: ignore[no-untyped-call]
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts, frame.time_base = self._pts, _TICK
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        """None ends the video."""
        for packet in self._stream.encode(frame):
            packet.duration = self._duration  # only the last one's counts
            self._container.mux(packet)
