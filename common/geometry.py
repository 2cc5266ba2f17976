"""Where a source frame lies in the model's input, and the way back for a box."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_SIDE = 8192

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Position = Annotated[int, Meta(ge=0, lt=MAX_SIDE)]
Fractions = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""


class Rect(Struct, frozen=True, array_like=True):
    x: Position
    y: Position
    width: Side
    height: Side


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
        return rect.x + rect.width <= self.width and rect.y + rect.height <= self.height

    def to_source(self, box: list[float], rect: Rect, region: Rect) -> list[float]:
        """Map corners given as fractions of the canvas to the source's pixels, of which `region` fills `rect`."""
        x1, y1, x2, y2 = box
        return [
            _pixel((x1 * self.width - rect.x) / rect.width, region.x, region.width),
            _pixel((y1 * self.height - rect.y) / rect.height, region.y, region.height),
            _pixel((x2 * self.width - rect.x) / rect.width, region.x, region.width),
            _pixel((y2 * self.height - rect.y) / rect.height, region.y, region.height),
        ]


def _pixel(fraction: float, start: int, side: int) -> float:
    """Clipped, and to a hundredth. `round(x, 2)` would go by way of a string, and cost more than all the rest."""
    return int((start + (0 if fraction <= 0 else side if fraction >= 1 else fraction * side)) * 100 + 0.5) / 100


def align(size: int, step: int) -> int:
    return -(-size // step) * step
