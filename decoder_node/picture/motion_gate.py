"""`--motion-gate`: whether a frame differs enough from the last inferred one to be worth the model's time."""

import numpy as np
from numpy.typing import NDArray

from common.bus.layout import Pixels

_BLOCK = 8
_LEVELS = 10  # by which one block's mean must change; noise and compression average out to less
_LONGEST_REUSE_SECONDS = 1.001


class MotionGate:
    """It compares with the last frame that it let through, so a slow change adds up."""

    def __init__(self) -> None:
        self._inferred: tuple[object, NDArray[np.int32]] | None = None
        self._inferred_at = self._seen_at = 0.0

    def unchanged(self, picture: Pixels, geometry: object, seconds: float) -> bool:
        sums, step, self._seen_at = _block_sums(picture.arrays().y), seconds - self._seen_at, seconds
        overdue = seconds + step - self._inferred_at > _LONGEST_REUSE_SECONDS  # by the next frame, that is
        comparable = self._inferred and self._inferred[0] == geometry and not overdue
        if self._inferred and comparable and np.abs(sums - self._inferred[1]).max() <= _LEVELS * _BLOCK**2:
            return True
        self._inferred, self._inferred_at = (geometry, sums), seconds
        return False


def _block_sums(luma: NDArray[np.uint8]) -> NDArray[np.int32]:
    rows = np.add.reduceat(luma, np.arange(0, luma.shape[0], _BLOCK), axis=0, dtype=np.uint16)
    return np.add.reduceat(rows, np.arange(0, luma.shape[1], _BLOCK), axis=1, dtype=np.int32)
