"""How a frame is cut into overlapping tiles, in which a model sees small objects larger."""

import re

from msgspec import Struct

from common.errors import UsageError
from common.geometry import Canvas, Rect, align

MAX_TILES = 64
MAX_AUTO_TILES = 15
_OVERLAP = 0.2  # of a tile's side
_SMALLEST_SIDE = 32
_OFF = ("off", "false", "none")


class Tiling(Struct, frozen=True):
    """With no columns and rows it is `auto`: they follow from the sizes of the frame and of the model's input."""

    columns: int = 0
    rows: int = 0

    @classmethod
    def parse(cls, text: str) -> "Tiling | None":
        """None means no tiles."""
        word = text.strip().lower()
        if word in _OFF:
            return None
        if word == "auto":
            return cls()
        if not (match := re.fullmatch(r"(\d{1,9})\s*[x×]\s*(\d{1,9})", word)):
            raise UsageError(f"write tiles as COLUMNSxROWS (such as 3x2), auto or off, and not {text!r:.40}")
        columns, rows = int(match[1]), int(match[2])
        if not 1 <= columns * rows <= MAX_TILES:
            raise UsageError(f"{columns}x{rows} makes {columns * rows} tiles, and there may be 1 to {MAX_TILES}")
        return cls(columns, rows) if columns * rows > 1 else None

    def regions(self, part: Rect, canvas: Canvas) -> tuple[Rect, ...]:
        """Tiles that cover `part` of a frame, row by row. A tiny part gets fewer, and never one that is all of it."""
        columns, rows = (self.columns, self.rows) if self.columns else _grid_for(part, canvas)
        tiles = tuple(
            Rect(part.x + x, part.y + y, width, height)
            for y, height in _spans(part.height, rows)
            for x, width in _spans(part.width, columns)
        )
        return tiles if len(tiles) > 1 else ()


def _grid_for(part: Rect, canvas: Canvas) -> tuple[int, int]:
    """Tiles of about the canvas's size, or of its shape and larger if those would be too many."""
    scale = 1.0
    while True:
        columns, rows = _count(part.width, canvas.width * scale), _count(part.height, canvas.height * scale)
        if columns * rows <= MAX_AUTO_TILES:
            return columns, rows
        scale *= 1.05


def _count(length: int, side: float) -> int:
    """How many overlapping tiles of about this side cover the length. In a tie, the larger number."""
    return max(1, int((length / side - _OVERLAP) / (1 - _OVERLAP) + 0.501))


def _spans(length: int, count: int) -> list[tuple[int, int]]:
    """Each tile's start and size along one axis. All are even, but for the last size of an odd length."""
    count = min(count, _count(length, _SMALLEST_SIDE))
    side = align(round(length / (count - _OVERLAP * (count - 1))), 2)
    starts = [(length - side) * index // (count - 1) // 2 * 2 for index in range(1, count)]
    *others, last = 0, *starts
    return [*((start, side) for start in others), (last, length - last)]
