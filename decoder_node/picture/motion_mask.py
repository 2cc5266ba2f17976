"""Learns the parts of a picture that always change and hold no object, such as a burned-in clock."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from common.geometry import PixelBox

BLOCK = 8
_TICK_SECONDS = 0.999
_TICKS, _RESTLESS_TICKS = 4, 3
_LEVELS = 20  # by which 2×2 pixels must change: digits do, and noise does not
_REACH = 0.12  # of the picture's width, from a clock's seconds to its minutes
_LINE_SHARE = 0.06  # of the picture's height: a line of text is no taller
_MAX_SHARE = 0.1
_HIDDEN_SHARE = 1 / 3  # of a box. An object that is mostly outside the mask cannot move unseen
_OBJECT_SECONDS = 600.0

Blocks = NDArray[np.bool_]
TakeBoxes = Callable[[bool], set[PixelBox] | None]
"""The boxes of the results since the last call, or None if they are unknown. With True it waits for those under way."""


class MotionMask:
    """For pictures of one size. A change in `blocks` is no movement.

    They are the `restless` ones, and the rest of a clock's line. A change in that rest is still shown to the model.

    Args:
        width, height: Of the part of the canvas that the picture fills.
    """

    def __init__(self, shape: tuple[int, ...], width: int, height: int, take_boxes: TakeBoxes) -> None:
        self._take_boxes, self._reach = take_boxes, round(_REACH * width / BLOCK)
        self._line_rows = math.ceil(_LINE_SHARE * height / BLOCK) + 3  # it may straddle blocks, and is widened by 2
        self._most = _MAX_SHARE * width * height / BLOCK**2
        self.blocks: Blocks = np.zeros(shape, np.bool_)
        self.restless: Blocks = self.blocks
        self._ticking: Blocks = self.blocks
        self._occupied_until = np.zeros(shape)
        self._changes: deque[Blocks] = deque(maxlen=_TICKS)
        self._boxes: deque[set[PixelBox]] = deque(maxlen=_TICKS)
        self._cells: NDArray[np.int16] | None = None
        self._ticked_at = -np.inf

    def learn(self, luma: NDArray[np.uint8], seconds: float, wait_for_boxes: bool = False) -> None:
        """Looks at one picture a second."""
        if seconds - self._ticked_at < _TICK_SECONDS:
            return
        self._ticked_at, before = seconds, self._ticking
        self._note_changes(luma)
        boxes = self._take_boxes(wait_for_boxes or bool((self._ticking & ~before).any()))
        self._boxes.append(boxes or set())
        near = _widened(self._ticking & (boxes is not None), 1, 1)
        wide = _widened(near, 0, self._reach - 1)
        zone = near | (wide & ~_taller_than(wide, self._line_rows))
        for x1, y1, x2, y2 in set().union(*self._boxes) if zone.any() else ():
            inside = np.s_[y1 // BLOCK : y2 // BLOCK + 1, x1 // BLOCK : x2 // BLOCK + 1]
            if np.count_nonzero(part := zone[inside]) >= _HIDDEN_SHARE * part.size:
                self._occupied_until[inside] = seconds + _OBJECT_SECONDS
        zone &= self._occupied_until <= seconds
        self.blocks = zone if np.count_nonzero(zone) <= self._most else zone & self.blocks
        self.restless = near & self.blocks

    def _note_changes(self, luma: NDArray[np.uint8]) -> None:
        rows = luma[::2].astype(np.int16) + luma[1::2]
        cells, before = rows[:, ::2] + rows[:, 1::2], self._cells
        self._cells = cells
        if before is None:
            return
        self._changes.append(block_sums(np.abs(cells - before) > 4 * _LEVELS, BLOCK // 2) > 0)
        count = np.sum(self._changes, axis=0)
        self._ticking = (count >= _RESTLESS_TICKS) | (self._ticking & (count > 0))


def _widened(blocks: Blocks, rows: int, columns: int) -> Blocks:
    """Dilates the blocks by `rows` up and down, and by `columns` to each side."""
    zone = blocks.copy()
    for lines in [zone] * rows + [zone.T] * columns:
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return zone


def _taller_than(blocks: Blocks, rows: int) -> Blocks:
    """The blocks that belong to a vertical run of more than `rows` blocks."""
    tall = np.pad(blocks, ((0, 1), (0, 0)))
    for _ in range(rows):
        tall[:-1] &= tall[1:]
    for _ in range(rows):
        tall[1:] |= tall[:-1]
    return tall[:-1]


def block_sums(values: NDArray[np.uint8] | Blocks, side: int = BLOCK) -> NDArray[np.int32]:
    rows = np.add.reduceat(values, np.arange(0, values.shape[0], side), axis=0, dtype=np.uint16)
    return np.add.reduceat(rows, np.arange(0, values.shape[1], side), axis=1, dtype=np.int32)
