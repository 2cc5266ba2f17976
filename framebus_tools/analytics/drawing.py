"""Draws boxes, zones and lines on a picture."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from framebus import Detection, Frame
from framebus_tools.site.shapes import Shapes

_COLOURS = ("#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853")
_TEXT_SIZE = 13


def annotate(
    picture: Image.Image, frame: Frame, objects: Sequence[Detection], caption: str, shapes: Shapes | None = None
) -> Image.Image:
    """Returns an annotated copy of `picture`, which is the image of `frame` at any scale."""
    picture = picture.convert("RGB")
    pen, scale = ImageDraw.Draw(picture), picture.width / frame.width
    for points in (*shapes.zones.values(), *shapes.lines.values()) if shapes else ():
        pen.line([(x * picture.width, y * picture.height) for x, y in (*points, points[0])], "white", 2)
    for item in reversed(objects):  # the best one last, on top
        colour, box = _COLOURS[item.class_id % len(_COLOURS)], [side * scale for side in item.box]
        pen.rectangle(box, outline=colour, width=2)
        detail = f"{item.score:.2f}" if item.track_id is None else f"#{item.track_id}"
        _draw_label(pen, box[0], max(0, box[1] - _TEXT_SIZE - 3), f"{item.label} {detail}", colour)
    _draw_label(pen, 0, picture.height - _TEXT_SIZE - 4, caption, "white")
    return picture


def grid(pictures: list[Image.Image], columns: int) -> Image.Image:
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width * columns, height * -(-len(pictures) // columns)))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def _draw_label(pen: ImageDraw.ImageDraw, x: float, y: float, text: str, colour: str) -> None:
    font = ImageFont.load_default(_TEXT_SIZE)
    width = pen.textlength(text, font) + 6
    x = max(0, min(x, pen.im.size[0] - width))
    pen.rectangle((x, y, x + width, y + _TEXT_SIZE + 3), fill=colour)
    pen.text((x + 3, y), text, fill="black", font=font)
