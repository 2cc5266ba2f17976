"""Draws boxes, zones, lines and text on a picture."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from common.geometry import Rect
from common.log import printable
from common.polygons import Point
from framebus import Detection, Frame
from framebus_tools.site.shapes import Shapes

_COLOURS = ("#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853")
_UNTRACKED, _ZONE_TINT = "#bbbbbb", "#ffffff24"
_TEXT_SIZE, _TEXT_SIZE_OF_PICTURE = 13, 1 / 45  # the least, and as a share of the shorter side
_MAX_CHARACTERS = 150
_SYSTEM_FONT = "DejaVuSans.ttf"  # it has many more scripts than Pillow's own


def annotate(
    picture: Image.Image, frame: Frame, objects: Sequence[Detection], caption: str, shapes: Shapes | None = None
) -> Image.Image:
    """Returns an annotated copy of `picture`, which is the image of `frame` at any scale."""
    overlay = Overlay(picture := picture.convert("RGB"))
    overlay.shapes(shapes or Shapes())
    overlay.boxes(frame, objects)
    overlay.label(caption, 0, picture.height)
    return picture


def grid(pictures: list[Image.Image], columns: int) -> Image.Image:
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width * columns, height * -(-len(pictures) // columns)))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


class Overlay:
    """Draws on an RGB picture, in which the frame fills `rect`. `font` is a file."""

    def __init__(self, picture: Image.Image, rect: Rect | None = None, font: str | None = None) -> None:
        self._picture, self._pen = picture, ImageDraw.Draw(picture, "RGBA")
        self._rect, self._font = rect or Rect(0, 0, *picture.size), font
        self._text_size = max(_TEXT_SIZE, round(min(picture.size) * _TEXT_SIZE_OF_PICTURE))
        self._stroke = round(self._text_size / 7)

    def shapes(self, shapes: Shapes) -> None:
        for name, corners in shapes.zones.items():
            points = [self._place(*corner) for corner in corners]
            self._pen.polygon(points, _ZONE_TINT)
            self._outline([*points, points[0]])
            self.label(name, *points[0])
        for name, ends in shapes.lines.items():
            start, end = (self._place(*point) for point in ends)
            self._outline([start, end])
            self._arrow(complex(*start), complex(*end))
            self.label(name, *end)

    def boxes(self, frame: Frame, objects: Sequence[Detection], colour_by_track: bool = False) -> None:
        """By track, an object with no id is a thin grey box."""
        for item in reversed(objects):  # the best one last, on top
            xs, ys = sorted(item.box[::2]), sorted(item.box[1::2])
            corner, opposite = (self._place(x / frame.width, y / frame.height) for x, y in zip(xs, ys, strict=True))
            if (number := item.track_id if colour_by_track else item.class_id) is None:
                self._pen.rectangle((corner, opposite), outline=_UNTRACKED, width=self._stroke // 2)
                continue
            colour = _COLOURS[number % len(_COLOURS)]
            self._pen.rectangle((corner, opposite), outline=colour, width=self._stroke)
            detail = f"{item.score:.2f}" if item.track_id is None else f"#{item.track_id}"
            self.label(f"{item.label} {detail}", *corner, colour)

    def panel(self, rows: Sequence[str]) -> None:
        """At the top left, in as many columns as it takes."""
        x = y = widest = 0
        for row in rows:
            tile = _tile(row, self._font, self._text_size, "black", "white")
            if y and y + tile.height > self._picture.height:
                x, y, widest = x + widest, 0, 0
            self._picture.paste(tile, (x, y))
            y, widest = y + tile.height, max(widest, tile.width)

    def label(self, text: str, x: float, y: float, colour: str = "white", centred: bool = False) -> None:
        """The point is its lower left corner, or its centre. It is moved if it would leave the picture."""
        tile = _tile(text, self._font, self._text_size, colour, "black")
        x, y = (x - tile.width / 2, y - tile.height / 2) if centred else (x, y - tile.height)
        x, y = min(x, self._picture.width - tile.width), min(y, self._picture.height - tile.height)
        self._picture.paste(tile, (round(max(0, x)), round(max(0, y))))

    def _place(self, x: float, y: float) -> Point:
        """From fractions of the frame."""
        rect = self._rect
        return rect.x + min(max(x, 0), 1) * rect.width, rect.y + min(max(y, 0), 1) * rect.height

    def _outline(self, points: Sequence[Point]) -> None:
        """With a dark edge, so that it shows on any ground."""
        self._pen.line(points, "#00000080", 2 * self._stroke)
        self._pen.line(points, "white", self._stroke)

    def _arrow(self, start: complex, end: complex) -> None:
        """It points the way that is `in`: to the right, looking from the line's first point."""
        angle = math.atan2((end - start).imag, (end - start).real) + math.pi / 2
        step, middle = self._text_size * complex(math.cos(angle), math.sin(angle)), (start + end) / 2
        tip, word = middle + 2 * step, middle + 3 * step
        for stroke in ([middle, tip], [tip - step * (0.6 + 0.4j), tip, tip - step * (0.6 - 0.4j)]):
            self._outline([(point.real, point.imag) for point in stroke])
        self.label("in", word.real, word.imag, centred=True)


@lru_cache(256)
def _tile(text: str, font_file: str | None, size: int, ground: str, ink: str) -> Image.Image:
    text, font, margin = printable(text)[:_MAX_CHARACTERS], _font(font_file, size), size // 4
    tile = Image.new("RGB", (max(0, math.ceil(font.getlength(text))) + 2 * margin, size + margin + 1), ground)
    ImageDraw.Draw(tile).text((margin, tile.height / 2), text, ink, font, anchor="lm")
    return tile


@lru_cache(16)
def _font(file: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    with suppress(OSError):
        return ImageFont.truetype(file or _SYSTEM_FONT, size)
    return ImageFont.load_default(size)
