"""From any FFmpeg frame to what the bus carries: NV12, BT.601 limited range, upright, the model's size."""

from fractions import Fraction

from av import VideoFrame
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from common.bus.layout import Packed, Pixels
from common.geometry import Canvas, Fractions, Rect
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.picture import Placement

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_UPRIGHT = Orientation()


class Fitter:
    def __init__(self, canvas: Canvas, crop: Fractions | None = None) -> None:
        self._canvas, self._crop = canvas, crop
        self._placed: tuple[object, Placement] | None = None
        self._cutter: tuple[object, Graph] | None = None
        self._reformatter = VideoReformatter()

    def fit(self, frame: VideoFrame, pixel_aspect: float) -> tuple[Pixels, Placement]:
        placement = self.place(frame, pixel_aspect)
        return self.paint(
            self._cut(frame, placement.stored_crop) if placement.stored_crop else frame, placement
        ), placement

    def place(self, frame: VideoFrame, pixel_aspect: float) -> Placement:
        """The orientation holds until the next key frame."""
        kind = frame.width, frame.height, pixel_aspect
        if self._placed is None or self._placed[0] != kind or frame.key_frame:
            self._placed = kind, Placement.of(*kind, Orientation.of(frame), self._canvas, self._crop)
        return self._placed[1]

    def paint(self, frame: VideoFrame, placement: Placement) -> Pixels:
        """`frame` is already cropped, and may have any size."""
        rect, orientation, hdr = placement.rect, placement.orientation, frame.color_trc in _HDR
        width, height = orientation.size(rect.width, rect.height)
        y, uv = self._reformatter.reformat(
            frame,
            width,
            height,
            "nv12",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            dst_color_trc=ColorTrc.BT709 if hdr else None,  # or a phone's HDR would look dull and pale
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
            interpolation=interpolation(frame, width, height),
            threads=1,
        ).planes
        as_it_is = orientation == _UPRIGHT and rect.width == self._canvas.width and rect.height == self._canvas.height
        if as_it_is and y.line_size == uv.line_size == width:
            return Packed(memoryview(y), memoryview(uv), width)
        from decoder_node.picture.padding import rotate_and_pad

        return rotate_and_pad(y, uv, placement, self._canvas)

    def _cut(self, frame: VideoFrame, stored_crop: Rect) -> VideoFrame:
        """FFmpeg's crop filter only moves pointers."""
        kind = frame.width, frame.height, frame.format.name, stored_crop
        if self._cutter is None or self._cutter[0] != kind:
            graph = Graph()
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            crop = graph.add(
                "crop", f"{stored_crop.width}:{stored_crop.height}:{stored_crop.x}:{stored_crop.y}:exact=1"
            )
            graph.link_nodes(source, crop, graph.add("buffersink")).configure()
            self._cutter = kind, graph
        self._cutter[1].vpush(frame)
        return self._cutter[1].vpull()


def interpolation(frame: VideoFrame, width: int, height: int) -> Interpolation:
    """Far down, averaging areas looks the same as FFmpeg's bilinear filter, and takes a third less time."""
    return Interpolation.AREA if frame.width >= 2 * width and frame.height >= 2 * height else Interpolation.BILINEAR
