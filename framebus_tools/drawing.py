"""Boxes and labels on a picture."""

from typing import Any

from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from framebus_tools.printing import Result

_COLOURS = ("#ffd166", "#06d6a0", "#ff7b9c", "#4cc9f0", "#c8a2ff", "#ff9f45", "#b5e853")
_TEXT_SIZE = 13


def annotate(rgb: NDArray[Any], result: Result) -> Image.Image:
    picture = Image.fromarray(rgb)
    pen = ImageDraw.Draw(picture)
    for item in reversed(result["objects"]):  # the best one last, on top
        colour, (x1, y1, _, _) = _COLOURS[item["class_id"] % len(_COLOURS)], item["box"]
        pen.rectangle(item["box"], outline=colour, width=2)
        _tag(pen, x1, max(0, y1 - _TEXT_SIZE - 3), f"{item['label']} {item['score']:.2f}", colour)
    _tag(
        pen,
        0,
        picture.height - _TEXT_SIZE - 4,
        f"channel {result['channel']}, frame {result['frame']}",
        "white",
    )
    return picture


def grid(pictures: list[Image.Image], columns: int) -> Image.Image:
    width, height = pictures[0].size
    sheet = Image.new("RGB", (width * columns, height * -(-len(pictures) // columns)))
    for index, picture in enumerate(pictures):
        sheet.paste(picture, (index % columns * width, index // columns * height))
    return sheet


def _tag(pen: ImageDraw.ImageDraw, x: float, y: float, text: str, colour: str) -> None:
    font = ImageFont.load_default(_TEXT_SIZE)
    width = pen.textlength(text, font) + 6
    x = max(0, min(x, pen.im.size[0] - width))
    pen.rectangle((x, y, x + width, y + _TEXT_SIZE + 3), fill=colour)
    pen.text((x + 3, y), text, fill="black", font=font)
