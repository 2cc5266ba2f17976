"""From any FFmpeg frame to what the bus carries: NV12, BT.601 limited range, upright, the model's size."""

from typing import Any

from av import VideoFrame
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from common.bus.layout import Packed, Pixels
from common.geometry import Canvas, Fractions
from decoder_node.picture.filters import Filters
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.placement import Placement

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_BUS_COLOURS: dict[str, Any] = {"dst_colorspace": Colorspace.ITU601, "dst_color_range": ColorRange.MPEG}
_TO_SDR: dict[str, Any] = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
_UPRIGHT = Orientation()


class Fitter:
    def __init__(self, crop: Fractions | None = None) -> None:
        self._crop = crop
        self._placed: tuple[object, Placement] | None = None
        self._filters, self._reformatter, self._tone_mapper = Filters(), VideoReformatter(), VideoReformatter()

    def fit(self, frame: VideoFrame, pixel_aspect: float, canvas: Canvas) -> tuple[Pixels, Placement]:
        placement = self.place(frame, pixel_aspect, canvas)
        return self.cut(frame, placement), placement

    def cut(self, frame: VideoFrame, placement: Placement) -> Pixels:
        """Crops a full-size frame as `placement` says, and fits it to the canvas."""
        cropped = self._filters.crop(frame, placement.stored_crop) if placement.stored_crop else frame
        return self.paint(cropped, placement)

    def without_hdr(self, frame: VideoFrame) -> VideoFrame:
        """Tone-maps a frame once, before it is cut: swscale takes seconds to set that up for each new size."""
        if frame.color_trc not in _HDR:
            return frame
        return self._tone_mapper.reformat(frame, format="yuv420p", **_BUS_COLOURS, **_TO_SDR, threads=1)

    def place(self, frame: VideoFrame, pixel_aspect: float, canvas: Canvas) -> Placement:
        """Work out the frame's placement. The orientation is kept from the last key frame, as only those carry it."""
        kind = frame.width, frame.height, pixel_aspect
        known = self._placed[1] if self._placed and self._placed[0] == kind and not frame.key_frame else None
        if known and known.canvas == canvas:
            return known
        self._placed = (
            kind,
            Placement.of(*kind, known.orientation if known else Orientation.of(frame), canvas, self._crop),
        )
        return self._placed[1]

    def paint(self, frame: VideoFrame, placement: Placement) -> Pixels:
        """Scales, turns and pads a frame of any size that is already cropped."""
        rect, orientation, hdr = placement.rect, placement.orientation, frame.color_trc in _HDR
        width, height = orientation.size(rect.width, rect.height)
        y, uv = self._reformatter.reformat(
            self._filters.scalable(frame, height),
            width,
            height,
            "nv12",
            **_BUS_COLOURS,
            **(_TO_SDR if hdr else {}),  # or a phone's HDR would look dull and pale
            interpolation=interpolation(frame, width, height),
            threads=1,
        ).planes
        fills_canvas = rect.width == placement.canvas.width and rect.height == placement.canvas.height
        if fills_canvas and orientation == _UPRIGHT and y.line_size == uv.line_size == width:
            return Packed(memoryview(y), memoryview(uv), width)
        from decoder_node.picture.padding import rotate_and_pad

        return rotate_and_pad(y, uv, placement)


def interpolation(frame: VideoFrame, width: int, height: int) -> Interpolation:
    """At half size or less, averaging areas looks the same as bilinear, and takes a third less time."""
    return Interpolation.AREA if frame.width >= 2 * width and frame.height >= 2 * height else Interpolation.BILINEAR
