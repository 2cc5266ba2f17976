"""`--motion-gate`: whether a frame differs enough from the last inferred one to be worth the model's time."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from common.bus.layout import Pixels
from common.geometry import Rect
from decoder_node.picture.motion_mask import BLOCK, Blocks, MotionMask, TakeBoxes, block_sums
from decoder_node.picture.placement import Placement

_LEVELS = 10  # by which one block's mean must change; noise and compression average out to less
_LONGEST_REUSE_SECONDS, _LONGEST_REUSE_IN_A_DOZE = 1.001, 10.001


class MotionGate:
    """It compares with the last frame that it let through, so a slow change adds up.

    With `take_boxes`, it learns a mask of what always changes.
    """

    def __init__(self, take_boxes: TakeBoxes | None = None) -> None:
        self._take_boxes = take_boxes
        self._mask: MotionMask | None = None
        self._placement: Placement | None = None
        self.reset()

    def reset(self) -> None:
        """The next frame counts as changed."""
        self._inferred: NDArray[np.int32] | None = None
        self._inferred_at = self._changed_at = self._seen_at = self._stale_before = 0.0
        self._tiles: dict[Rect, tuple[NDArray[np.int32], float]] = {}  # as each was last inferred, and when

    @property
    def still_for(self) -> float:
        return self._seen_at - self._changed_at

    def differs(self, picture: Pixels) -> bool:
        """Compares a picture with the last that was let through, and changes no state."""
        return self._differs(block_sums(picture.arrays().y), self._mask.blocks if self._mask else None)

    def unchanged(self, picture: Pixels, placement: Placement, seconds: float, dozing: bool = False) -> bool:
        """Whether the frame may reuse objects. If not, it is the one to compare with from now on."""
        sums, step = block_sums(luma := picture.arrays().y), seconds - self._seen_at
        if placement != self._placement:
            rect, self._placement, self._inferred, self._tiles = placement.rect, placement, None, {}
            if self._take_boxes:
                self._mask = MotionMask(sums.shape, rect.width, rect.height, self._take_boxes)
        if self._mask:
            self._mask.learn(luma, seconds, wait_for_boxes=dozing)
        self._seen_at, longest = seconds, _LONGEST_REUSE_IN_A_DOZE if dozing else _LONGEST_REUSE_SECONDS
        masked, restless = (self._mask.blocks, self._mask.restless) if self._mask else (None, None)
        self._stale_before = seconds + step - longest  # by the next frame, that is
        is_due = min([self._inferred_at, *(at for _, at in self._tiles.values())]) < self._stale_before
        if self._differs(sums, masked):
            self._changed_at = seconds
        elif not is_due and not self._differs(sums, restless):
            return True
        self._inferred, self._inferred_at = sums, seconds
        return False

    def unchanged_tiles(self, regions: Sequence[Rect]) -> list[int]:
        """The indices of the unchanged tiles, in the frame that was just let through. Its picture fills its canvas."""
        sums, at, unchanged = self._inferred, self._placement, []
        assert sums is not None
        assert at
        part, (down, across) = at.part, (at.rect.height / BLOCK, at.rect.width / BLOCK)
        for index, tile in enumerate(regions):
            rows = _span(tile.y - part.y, tile.height, down / part.height)
            blocks = rows, _span(tile.x - part.x, tile.width, across / part.width)
            before, inferred_at = self._tiles.get(tile, (sums[blocks], -math.inf))
            restless = self._mask.restless[blocks] if self._mask else None
            if inferred_at >= self._stale_before and not _changed(sums[blocks], before, restless):
                unchanged.append(index)
            else:
                self._tiles[tile] = sums[blocks].copy(), self._seen_at
        return unchanged

    def _differs(self, sums: NDArray[np.int32], ignored: Blocks | None) -> bool:
        return self._inferred is None or self._inferred.shape != sums.shape or _changed(sums, self._inferred, ignored)


def _changed(sums: NDArray[np.int32], before: NDArray[np.int32], ignored: Blocks | None) -> bool:
    changed = np.abs(sums - before) > _LEVELS * BLOCK**2
    return bool((changed if ignored is None else changed & ~ignored).any())


def _span(start: int, size: int, scale: float) -> slice:
    return slice(int(start * scale), math.ceil((start + size) * scale))
