"""`--motion-gate`: whether a frame differs enough from the last inferred one to be worth the model's time."""

import numpy as np
from numpy.typing import NDArray

from common.bus.layout import Pixels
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
        self._inferred_at = self._changed_at = self._seen_at = 0.0

    @property
    def still_for(self) -> float:
        return self._seen_at - self._changed_at

    def differs(self, picture: Pixels) -> bool:
        """Only looks."""
        return self._differs(block_sums(picture.arrays().y), self._mask.blocks if self._mask else None)

    def unchanged(self, picture: Pixels, placement: Placement, seconds: float, dozing: bool = False) -> bool:
        """Whether the frame may reuse objects. If not, it is the one to compare with from now on."""
        sums, step = block_sums(luma := picture.arrays().y), seconds - self._seen_at
        if placement != self._placement:
            rect, self._placement, self._inferred = placement.rect, placement, None
            if self._take_boxes:
                self._mask = MotionMask(sums.shape, rect.width, rect.height, self._take_boxes)
        if self._mask:
            self._mask.learn(luma, seconds, wait_for_boxes=dozing)
        self._seen_at, longest = seconds, _LONGEST_REUSE_IN_A_DOZE if dozing else _LONGEST_REUSE_SECONDS
        masked, restless = (self._mask.blocks, self._mask.restless) if self._mask else (None, None)
        is_due = seconds + step - self._inferred_at > longest  # by the next frame, that is
        if self._differs(sums, masked):
            self._changed_at = seconds
        elif not is_due and not self._differs(sums, restless):
            return True
        self._inferred, self._inferred_at = sums, seconds
        return False

    def _differs(self, sums: NDArray[np.int32], ignored: Blocks | None) -> bool:
        if self._inferred is None or self._inferred.shape != sums.shape:
            return True
        changed = np.abs(sums - self._inferred) > _LEVELS * BLOCK**2
        return bool((changed if ignored is None else changed & ~ignored).any())
