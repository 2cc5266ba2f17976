"""Where a frame, or its crop, lies on the canvas."""

from dataclasses import dataclass

from common.geometry import Canvas, Fractions, Rect
from decoder_node.picture.orientation import Orientation

_THINNEST = 8  # swscale refuses a long sliver


@dataclass(frozen=True)
class Placement:
    """A frame's upright size, and the part of the canvas that it fills.

    With a crop, only `stored_crop` of the stored frame is used, which is `crop` of the upright one.
    """

    width: int
    height: int
    canvas: Canvas
    rect: Rect
    orientation: Orientation
    stored_crop: Rect | None = None
    crop: Rect | None = None
    pixel_aspect: float = 1.0

    @classmethod
    def of(
        cls,
        width: int,
        height: int,
        pixel_aspect: float,
        orientation: Orientation,
        canvas: Canvas,
        crop: Fractions | None = None,
    ) -> "Placement":
        stored_crop = crop and _even_rect(orientation.stored(crop), width, height)
        rect = _place(stored_crop or Rect(0, 0, width, height), pixel_aspect, orientation, canvas)
        upright_crop = stored_crop and orientation.upright(stored_crop, width, height)
        return cls(*orientation.size(width, height), canvas, rect, orientation, stored_crop, upright_crop, pixel_aspect)

    @property
    def part(self) -> Rect:
        """What is used of the upright frame."""
        return self.crop or Rect(0, 0, self.width, self.height)

    def view(self, region: Rect, canvas: Canvas) -> "Placement":
        """The placement of `region` of the same upright frame on `canvas`. The region is not rounded to even pixels."""
        region = region.grown(_THINNEST, self.width, self.height)
        stored = self.orientation.stored_rect(region, self.width, self.height)
        rect = _place(stored, self.pixel_aspect, self.orientation, canvas)
        return Placement(self.width, self.height, canvas, rect, self.orientation, stored, region, self.pixel_aspect)


def _place(stored: Rect, pixel_aspect: float, orientation: Orientation, canvas: Canvas) -> Rect:
    aspect = stored.width / stored.height * pixel_aspect
    return canvas.place(1 / aspect if orientation.transpose else aspect)


def _even_rect(part: Fractions, width: int, height: int) -> Rect:
    """Converts fractions to a rectangle on even pixels, since colour is stored for pairs of them."""

    def span(start: float, end: float, side: int) -> tuple[int, int]:
        first = max(0, min(2 * round(start * side / 2), (side - 2) // 2 * 2))
        return first, min(side - first, max(2, (round(end * side) - first) // 2 * 2))

    (x, across), (y, down) = span(part[0], part[2], width), span(part[1], part[3], height)
    return Rect(x, y, across, down)
