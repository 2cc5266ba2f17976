"""Where a source frame lies in the model's input."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_SIDE = 8192

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Coordinate = Annotated[int, Meta(ge=0, lt=MAX_SIDE)]
Fractions = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""
PixelBox = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""


class Rect(Struct, frozen=True, array_like=True):
    x: Coordinate
    y: Coordinate
    width: Side
    height: Side

    def fits_in(self, width: int, height: int) -> bool:
        return self.x + self.width <= width and self.y + self.height <= height

    def grown(self, least: int, width: int, height: int) -> "Rect":
        """Enlarges it around its centre until both sides are at least `least`, without leaving the frame."""

        def span(start: int, size: int, side: int) -> tuple[int, int]:
            wanted = min(side, max(size, least))
            return max(0, min(start - (wanted - size) // 2, side - wanted)), wanted

        (x, across), (y, down) = span(self.x, self.width, width), span(self.y, self.height, height)
        return Rect(x, y, across, down)


class Canvas(Struct, frozen=True):
    """The picture that a model wants. Its sides are even, as NV12 needs; `padding` is an RGB grey."""

    width: Side
    height: Side
    fit: Literal["stretch", "letterbox"] = "stretch"
    padding: Annotated[int, Meta(ge=0, le=255)] = 0
    anchor: Literal["centre", "top-left"] = "centre"

    def place(self, aspect: float) -> Rect:
        """The part of the canvas that a frame covers, given its displayed width over its height."""
        if self.fit == "stretch":
            return Rect(0, 0, self.width, self.height)
        width = min(self.width, max(2, 2 * round(self.height * aspect / 2)))
        height = min(self.height, max(2, 2 * round(self.width / aspect / 2)))
        if self.anchor == "top-left":
            return Rect(0, 0, width, height)
        return Rect((self.width - width) // 4 * 2, (self.height - height) // 4 * 2, width, height)

    def holds(self, rect: Rect) -> bool:
        return rect.fits_in(self.width, self.height)


def align(size: int, step: int) -> int:
    return -(-size // step) * step
