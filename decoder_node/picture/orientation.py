"""How a stored picture must be turned to stand upright."""

import struct
from dataclasses import dataclass

from av import VideoFrame
from av.sidedata.sidedata import SideDataContainer

from common.geometry import Fractions, Rect


@dataclass(frozen=True)
class Orientation:
    """Transpose first, then flip. Between them these make all four turns and their mirror images."""

    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: VideoFrame) -> "Orientation":
        """From the display matrix, which is where FFmpeg puts a phone's rotation and a photo's EXIF alike."""
        # `frame.side_data` would make a reference cycle, which keeps the frame's megabytes until a collection.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return cls()
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    @property
    def clockwise_degrees(self) -> int | None:
        """None for a mirror image."""
        turns = {
            (False, False, False): 0,
            (True, True, False): 90,
            (False, True, True): 180,
            (True, False, True): 270,
        }
        return turns.get((self.transpose, self.flip_x, self.flip_y))

    def size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transpose else (width, height)

    def stored(self, upright: Fractions) -> Fractions:
        """Where a part of the upright picture lies in the stored one."""
        x1, y1, x2, y2 = upright
        x1, x2 = (1 - x2, 1 - x1) if self.flip_x else (x1, x2)
        y1, y2 = (1 - y2, 1 - y1) if self.flip_y else (y1, y2)
        return (y1, x1, y2, x2) if self.transpose else (x1, y1, x2, y2)

    def stored_rect(self, part: Rect, upright_width: int, upright_height: int) -> Rect:
        """The inverse of `upright`: where a rectangle of the upright picture lies in the stored one."""
        x = upright_width - part.x - part.width if self.flip_x else part.x
        y = upright_height - part.y - part.height if self.flip_y else part.y
        return Rect(*self.size(x, y), *self.size(part.width, part.height))

    def upright(self, part: Rect, stored_width: int, stored_height: int) -> Rect:
        width, height = self.size(stored_width, stored_height)
        (x, y), (across, down) = self.size(part.x, part.y), self.size(part.width, part.height)
        return Rect(width - x - across if self.flip_x else x, height - y - down if self.flip_y else y, across, down)
