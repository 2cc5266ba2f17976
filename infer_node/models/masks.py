"""Objects' masks: as a segmentation model gives them, and as they are published."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from framebus.detection import MAX_MASK_SIDE
from infer_node.models.family import Array

_STEPS = 8  # of a mask, across one cell of the prototypes: more would show nothing new

Masks = NDArray[np.object_]
"""A `Mask` for each object."""


@dataclass(frozen=True, slots=True)
class Mask:
    """COCO's uncompressed RLE, to be stretched onto a box: runs down the columns, of which the first is background."""

    height: int
    width: int
    counts: list[int]

    @classmethod
    def of(cls, bitmap: NDArray[np.bool_]) -> "Mask":
        pixels = bitmap.ravel(order="F")
        ends = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1, [len(pixels)]])
        counts = (ends[1:] - ends[:-1]).tolist()
        return cls(bitmap.shape[0], bitmap.shape[1], [0, *counts] if pixels[0] else counts)

    def bitmap(self) -> NDArray[np.bool_]:
        return np.repeat(np.arange(len(self.counts)) % 2 == 1, self.counts).reshape(self.width, self.height).T


@dataclass(frozen=True, slots=True, eq=False)
class LazyMasks:
    """An object's mask is where the sum of the prototypes, weighted by its coefficients, is above 0.

    `prototypes`, of [prototype, row, column], is a view of the request's output, and is valid only as long as that.
    `extent` is the box that they cover, in the unit of the objects' boxes.
    """

    coefficients: Array
    prototypes: Array
    extent: Array

    def __getitem__(self, which: slice | list[int] | NDArray[np.bool_]) -> "LazyMasks":
        return replace(self, coefficients=self.coefficients[which])

    def compute(self, boxes: Array) -> Masks:
        """The boxes are in pixels. A mask is no finer than those."""
        grid, corners = self.prototypes.shape[:0:-1], boxes.reshape(-1, 2, 2)
        cells = (corners - self.extent[:2]) / (self.extent[2:] - self.extent[:2]) * grid
        finest = np.minimum(corners[:, 1] - corners[:, 0], _STEPS * (cells[:, 1] - cells[:, 0]))
        sizes = finest.round().clip(1, MAX_MASK_SIDE).astype(int).tolist()
        each = map(self._mask, self.coefficients.astype(np.float32), cells.tolist(), sizes)
        return np.fromiter(each, object, len(boxes))

    def _mask(self, coefficients: Array, cells: list[list[float]], size: list[int]) -> Mask:
        (left, top), (right, bottom) = cells
        rows, down = _interpolation(top, bottom, size[1], self.prototypes.shape[1])
        columns, across = _interpolation(left, right, size[0], self.prototypes.shape[2])
        logits = np.einsum("p,prc->rc", coefficients, self.prototypes[:, rows, columns])
        return Mask.of((across @ logits.T @ down.T > 0).T)  # made column by column, as RLE reads it


def join_masks(masks: Masks, boxes: Array, hull: Array) -> Mask:
    """One mask on the box `hull`, from those of the boxes in it. It is as fine as the finest of them."""
    grids, extent = np.array([(mask.width, mask.height) for mask in masks]), hull[2:] - hull[:2]
    size = (extent * (grids / (boxes[:, 2:] - boxes[:, :2])).max(axis=0)).round().clip(1, MAX_MASK_SIDE).astype(int)
    places = ((boxes.reshape(-1, 2, 2) - hull[:2]) / extent * size).round().astype(int).tolist()
    joined = np.zeros(size, bool)  # column by column
    for mask, ((left, top), (right, bottom)) in zip(masks, places, strict=True):
        columns, rows = _nearest(mask.width, right - left), _nearest(mask.height, bottom - top)
        joined[left:right, top:bottom] |= mask.bitmap().T[columns].take(rows, axis=1)
    return Mask.of(joined.T)


def _nearest(cells: int, steps: int) -> Array:
    return (2 * np.arange(steps) + 1) * cells // (2 * steps)


def _interpolation(start: float, end: float, steps: int, cells: int) -> tuple[slice, Array]:
    """The cells that a span needs, and the matrix of [step, cell] that samples them linearly at each step's middle."""
    middles = start - 0.5 + (np.arange(steps, dtype=np.float32) + 0.5) * ((end - start) / steps)
    middles = middles.clip(0, cells - 1)
    first, last = int(middles[0]), min(int(middles[-1]) + 2, cells)
    return slice(first, last), np.maximum(1 - np.abs(middles[:, None] - np.arange(first, last, dtype=np.float32)), 0)
