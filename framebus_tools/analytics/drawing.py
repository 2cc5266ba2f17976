"""Draws boxes, masks, skeletons, zones, lines and text on a picture."""

import math
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

from common.geometry import Rect
from common.polygons import Point
from common.sanitize import printable
from framebus import Detection, Frame, Keypoint, Mask
from framebus.arrays import stretched
from framebus_tools.site.shapes import Shapes

_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
JOINTS = ("nose", *(f"{side}_{joint}" for joint in _PAIRED for side in ("left", "right")))
"""COCO's 17 keypoints. The view's paint.js has their skeleton too."""
_CHAINS = ((5, 3, 1, 0, 2, 4, 6), (1, 2), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))
SKELETON = tuple(limb for chain in _CHAINS for limb in pairwise(chain))
VISIBLE = 0.5  # the least score of a keypoint that is shown

_COLOURS = ("#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853")
_UNTRACKED, _ZONE_TINT = "#bbbbbb", "#ffffff24"
_TEXT_SIZE, _TEXT_SIZE_OF_PICTURE = 13, 1 / 45  # the least, and as a share of the shorter side
_MAX_CHARACTERS = 150
_MASK_OPACITY = 110
_ATTRIBUTE_COLUMNS, _ATTRIBUTE_LINES = 24, 5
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
        colours = [_colour(item.track_id if colour_by_track else item.class_id) for item in objects]
        coloured = list(zip(objects, colours, strict=True))[::-1]  # the best one last, on top
        for item, colour in coloured:
            if item.mask:
                self._mask(frame, item.mask, colour)
        for item, colour in coloured:
            self._skeleton(frame, item.keypoints or (), colour)
            xs, ys = sorted(item.box[::2]), sorted(item.box[1::2])
            corner, opposite = (self._place(x / frame.width, y / frame.height) for x, y in zip(xs, ys, strict=True))
            if colour == _UNTRACKED:
                self._pen.rectangle((corner, opposite), outline=_UNTRACKED, width=self._stroke // 2)
                continue
            self._pen.rectangle((corner, opposite), outline=colour, width=self._stroke)
            detail = f"{item.score:.2f}" if item.track_id is None else f"#{item.track_id}"
            self.label(f"{item.label} {detail}", *corner, colour)
            self._attributes(item, corner[0], opposite[1], colour)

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

    def _attributes(self, item: Detection, x: float, y: float, colour: str) -> None:
        """Below the box, or as low as the picture has room. Of a yes or no, only a yes is shown, by its name."""
        words = [name if label == "yes" else label for name, (label, _) in item.attributes.items() if label != "no"]
        text = printable(", ".join(filter(None, words)))[:_MAX_CHARACTERS]
        lines = textwrap.wrap(text, _ATTRIBUTE_COLUMNS, max_lines=_ATTRIBUTE_LINES, placeholder=" ...")
        step = _line_height(self._text_size)
        top = min(y, self._picture.height - step * len(lines))
        for number, line in enumerate(lines, 1):
            self.label(line, x, top + step * number, colour)

    def _mask(self, frame: Frame, mask: Mask, colour: str) -> None:
        rect, (x1, y1, x2, y2) = self._rect, mask.box
        across, down = rect.width / frame.width, rect.height / frame.height
        scaled = replace(mask, box=(x1 * across, y1 * down, x2 * across, y2 * down))
        left, top, pixels = stretched(scaled, rect.width, rect.height)
        if pixels.size:
            opacity = Image.fromarray(pixels.astype("uint8") * _MASK_OPACITY)
            self._picture.paste(colour, (rect.x + left, rect.y + top), opacity)

    def _skeleton(self, frame: Frame, keypoints: Sequence[Keypoint], colour: str) -> None:
        """Any other number of points than COCO's gets only dots."""
        shown = {
            index: self._place(x / frame.width, y / frame.height)
            for index, (x, y, score) in enumerate(keypoints)
            if score >= VISIBLE
        }
        for one, other in SKELETON if len(keypoints) == len(JOINTS) else ():
            if one in shown and other in shown:
                self._pen.line([shown[one], shown[other]], colour, self._stroke)
        for x, y in shown.values():
            self._pen.ellipse((x - self._stroke, y - self._stroke, x + self._stroke, y + self._stroke), "white", colour)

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


def _colour(number: int | None) -> str:
    return _UNTRACKED if number is None else _COLOURS[number % len(_COLOURS)]


def _line_height(size: int) -> int:
    return size + size // 4 + 1


@lru_cache(256)
def _tile(text: str, font_file: str | None, size: int, ground: str, ink: str) -> Image.Image:
    text, font, margin = printable(text)[:_MAX_CHARACTERS], _font(font_file, size), size // 4
    tile = Image.new("RGB", (max(0, math.ceil(font.getlength(text))) + 2 * margin, _line_height(size)), ground)
    ImageDraw.Draw(tile).text((margin, tile.height / 2), text, ink, font, anchor="lm")
    return tile


@lru_cache(16)
def _font(file: str | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    with suppress(OSError):
        return ImageFont.truetype(file or _SYSTEM_FONT, size)
    return ImageFont.load_default(size)
