"""Compares two decoded pictures, within a tolerance."""

import numpy as np
from numpy.typing import NDArray

from common.bus.layout import Pixels
from common.geometry import Rect

TOLERANCE = 8.0
"""In levels of 255. Two scalers differ by one or two; a blank, tiled or shifted picture by tens."""

_BLOCK = 8


def difference(first: Pixels, second: Pixels, rect: Rect) -> float:
    """The mean difference within `rect`, for the worst of Y, U and V. Block averaging hides scaler differences."""
    one, other = first.arrays(), second.arrays()
    rows, columns = slice(rect.y, rect.y + rect.height), slice(rect.x, rect.x + rect.width)
    y = one.y[rows, columns].astype(np.float32) - other.y[rows, columns]
    rows = slice(rows.start // 2, rows.stop // 2)
    uv = one.uv[rows, columns].astype(np.float32) - other.uv[rows, columns]
    return max(float(np.abs(_block_means(plane)).mean()) for plane in (y, uv[:, 0::2], uv[:, 1::2]))


def _block_means(plane: NDArray[np.float32]) -> NDArray[np.float32]:
    block = min(_BLOCK, *plane.shape)
    rows, columns = plane.shape[0] // block, plane.shape[1] // block
    return np.asarray(plane[: rows * block, : columns * block].reshape(rows, block, columns, block).mean(axis=(1, 3)))
