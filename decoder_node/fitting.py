"""From any FFmpeg frame to what the bus carries: NV12, BT.601 limited range, upright, the model's size."""

from fractions import Fraction

import numpy as np
from av import VideoFrame
from av.filter import Graph
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from common.geometry import Canvas, Fractions, Rect
from common.layout import Planes
from decoder_node.orientation import Orientation
from decoder_node.picture import Placement

_NO_COLOUR = 128
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


class Fitter:
    def __init__(self, canvas: Canvas, crop: Fractions | None = None) -> None:
        self._canvas, self._crop = canvas, crop
        self._placed: tuple[object, Placement] | None = None
        self._cutter: tuple[object, Graph] | None = None
        self._reformatter = VideoReformatter()

    def fit(self, frame: VideoFrame, pixel_aspect: float) -> tuple[Planes, Placement]:
        placement = self.place(frame, pixel_aspect)
        return self.paint(self._cut(frame, placement.window) if placement.window else frame, placement), placement

    def place(self, frame: VideoFrame, pixel_aspect: float) -> Placement:
        kind = frame.width, frame.height, pixel_aspect, Orientation.of(frame)
        if self._placed is None or self._placed[0] != kind:
            self._placed = kind, Placement.of(*kind, self._canvas, self._crop)
        return self._placed[1]

    def paint(self, frame: VideoFrame, placement: Placement) -> Planes:
        """`frame` is already cropped, and may have any size."""
        rect, orientation, hdr = placement.rect, placement.orientation, frame.color_trc in _HDR
        scaled = self._reformatter.reformat(
            frame,
            *orientation.size(rect.width, rect.height),
            "nv12",
            dst_colorspace=Colorspace.ITU601,
            dst_color_range=ColorRange.MPEG,
            dst_color_trc=ColorTrc.BT709 if hdr else None,  # or a phone's HDR would look dull and pale
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
            interpolation=Interpolation.BILINEAR,
            threads=1,
        )
        views = (
            np.ndarray(
                (plane.height, plane.width, samples),
                np.uint8,
                memoryview(plane),
                0,
                (plane.line_size, samples, 1),
            )
            for plane, samples in zip(scaled.planes, (1, 2), strict=True)
        )
        picture = Planes(*(orientation.apply(view).reshape(-1, rect.width) for view in views))
        if (rect.width, rect.height) == (self._canvas.width, self._canvas.height):
            return picture
        padded = self._blank()
        Planes(padded.y[rect.y :, rect.x :], padded.uv[rect.y // 2 :, rect.x :]).copy_from(picture)
        return padded

    def _cut(self, frame: VideoFrame, window: Rect) -> VideoFrame:
        """FFmpeg's crop filter only moves pointers."""
        kind = frame.width, frame.height, frame.format.name, window
        if self._cutter is None or self._cutter[0] != kind:
            graph = Graph()
            source = graph.add_buffer(
                width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
            )
            crop = graph.add("crop", f"{window.width}:{window.height}:{window.x}:{window.y}:exact=1")
            graph.link_nodes(source, crop, graph.add("buffersink")).configure()
            self._cutter = kind, graph
        self._cutter[1].vpush(frame)
        return self._cutter[1].vpull()

    def _blank(self) -> Planes:
        width, height, luma = (
            self._canvas.width,
            self._canvas.height,
            round(16 + self._canvas.padding * 219 / 255),
        )
        return Planes(np.full((height, width), luma, np.uint8), np.full((height // 2, width), _NO_COLOUR, np.uint8))
