"""A small JPEG of the whole frame, for people to look at."""

import io

from av import VideoFrame
from av.video.reformatter import VideoReformatter

from decoder_node.picture.filters import Filters
from decoder_node.picture.placement import Placement

_LONG_SIDE = 640
_MAX_BYTES = 44_000  # it travels in a message on the bus, beside a file's name
_QUALITIES = (75, 50, 25, 8, 1)

_filters, _reformatter = Filters(), VideoReformatter()


def make_preview(frame: VideoFrame, placement: Placement, cropped: bool) -> bytes | None:
    """`frame` is as it was stored, but may have any size. If it is already `cropped`, the rest is shown black."""
    from PIL import Image

    scale, turn = min(1, _LONG_SIDE / max(placement.width, placement.height)), placement.orientation
    part = placement.crop if cropped else None
    size, whole = (
        (max(1, round(area.width * scale)), max(1, round(area.height * scale)))
        for area in (part or placement, placement)
    )
    width, height = turn.size(*size)
    (plane,) = _reformatter.reformat(_filters.scalable(frame, height), width, height, "rgb24", threads=1).planes
    image = Image.frombytes("RGB", (plane.width, plane.height), bytes(plane), "raw", "RGB", plane.line_size)
    steps = Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
    for step, needed in zip(steps, (turn.transpose, turn.flip_x, turn.flip_y), strict=True):
        image = image.transpose(step) if needed else image
    if part:
        image, inset = Image.new("RGB", whole), image
        image.paste(inset, (round(part.x * scale), round(part.y * scale)))
    for quality in _QUALITIES:
        image.save(out := io.BytesIO(), "JPEG", quality=quality)
        if out.tell() <= _MAX_BYTES:
            return out.getvalue()
    return None
