"""The memory layout of an NV12 picture: offsets, pitches and tiling."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

from msgspec import Meta, Struct

from common.errors import ProtocolError
from common.geometry import Side

if TYPE_CHECKING:  # importing numpy costs each process 10 MB
    import numpy as np
    from numpy.typing import NDArray

Bytes = Annotated[int, Meta(ge=0, lt=2**31)]

# DRM format modifiers. Intel's other modifiers are compressed, and OpenCL would read them as noise.
LINEAR = 0
Y_TILED = 1 << 56 | 2
TILE_4 = 1 << 56 | 9
_TILE_BYTES_AND_ROWS = {LINEAR: (1, 1), Y_TILED: (128, 32), TILE_4: (128, 32)}


class Planes(NamedTuple):
    """A picture in host memory: `y` is (height, width), and `uv` is (height / 2, width), interleaved."""

    y: "NDArray[np.uint8]"
    uv: "NDArray[np.uint8]"

    def arrays(self) -> "Planes":
        return self

    def as_batch(self) -> list["NDArray[np.uint8]"]:
        """The two inputs of a model, for a batch of one."""
        return [self.y.reshape(1, len(self.y), -1, 1), self.uv.reshape(1, len(self.uv), -1, 2)]

    def copy_from(self, other: "Planes") -> None:
        """Fill the top left corner. A surface may be larger than its picture."""
        height, width = other.y.shape
        self.y[:height, :width], self.uv[: height // 2, :width] = other


class Packed(NamedTuple):
    """Planes with no row padding, which is the usual case. A decoder that has only these never imports numpy."""

    y: memoryview
    uv: memoryview
    width: int

    def arrays(self) -> Planes:
        import numpy as np

        return Planes(*(np.frombuffer(plane, np.uint8).reshape(-1, self.width) for plane in (self.y, self.uv)))


Pixels = Planes | Packed


class Layout(Struct, frozen=True):
    """`offsets` and `pitches` are in bytes, for the Y plane and then the UV plane."""

    width: Side
    height: Side
    size: Bytes
    offsets: tuple[Bytes, Bytes]
    pitches: tuple[Bytes, Bytes]
    modifier: int = LINEAR

    @classmethod
    def packed(cls, width: int, height: int) -> "Layout":
        return cls(width, height, width * height * 3 // 2, (0, width * height), (width, width))

    def check(self) -> None:
        """Rejects planes that overlap, exceed the buffer or split a tile. The driver checks none of these."""
        if self.modifier not in _TILE_BYTES_AND_ROWS:
            raise ProtocolError(f"modifier {self.modifier:#x} is compressed or unknown")
        tile_bytes, tile_rows = _TILE_BYTES_AND_ROWS[self.modifier]
        pitch, uv_offset = self.pitches[0], self.offsets[1]
        if self.pitches[1] != pitch or pitch < self.width or pitch % tile_bytes:
            raise ProtocolError(f"pitches {self.pitches} do not suit a width of {self.width}")
        if self.offsets[0] or uv_offset < pitch * self.height or uv_offset % (pitch * tile_rows):
            raise ProtocolError(f"offsets {self.offsets} do not suit {self.height} rows of {pitch} bytes")
        if uv_offset + pitch * -(-self.height // (2 * tile_rows)) * tile_rows > self.size:
            raise ProtocolError(f"the planes do not fit in {self.size} bytes")

    def planes(self, memory: memoryview) -> Planes:
        """The Y and UV planes, as views of linear memory with this layout."""
        import numpy as np

        y, uv = (
            np.ndarray((rows, self.width), np.uint8, memory, offset, (pitch, 1))
            for rows, offset, pitch in zip((self.height, self.height // 2), self.offsets, self.pitches, strict=True)
        )
        return Planes(y, uv)
