"""Kalman filters for all of a camera's tracks at once: where each will be, and how well each box fits it.

Noise is in units of an object's own size and of seconds, so that it holds for any resolution and frame rate.
An object's size is the square root of its box's area.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

_JITTER = 0.07  # of a box's centre
_FIRST_SPEED = 2.0  # a second
_ACCELERATION = 0.5  # the change of speed in a second
_STILL_SPREAD = 0.25
_SIZE_JITTER = 0.15  # of the logarithm of a side
_GROWTH, _SHRINKAGE = 0.5, 0.3  # the least share of a change that a side follows; a smaller box is often just hidden
_HIDDEN = 0.06  # what a change of size, squared, adds to the variance of the centre
_TAILS = 6.0  # degrees of freedom: detectors and people both do the unlikely more often than a Gaussian would
_REACH = 3.0  # standard deviations, beyond one size

_CENTRE, _SPEED, _SIZE = slice(0, 2), slice(2, 4), slice(4, 6)
_PP, _PV, _VV = 6, 7, 8  # the covariance of place and speed, which is the same for x and y


class Motion:
    """A row for each track. Boxes are (x1, y1, x2, y2)."""

    def __init__(self, width: int, height: int) -> None:
        self._frame: Floats = np.array([width, height], np.float64)
        self._rows: Floats = np.empty((0, 9))

    @property
    def boxes(self) -> Floats:
        centres, half = self._rows[:, _CENTRE], self._rows[:, _SIZE] / 2
        return np.hstack([centres - half, centres + half])

    @property
    def outside(self) -> list[bool]:
        centres = self._rows[:, _CENTRE]
        return [any(axes) for axes in ((centres < 0) | (centres > self._frame)).tolist()]

    def predict(self, seconds: float) -> None:
        rows, area = self._rows, _area(self._rows)
        rows[:, _CENTRE] += seconds * rows[:, _SPEED]
        noise = _ACCELERATION**2 * area * seconds
        rows[:, _PP] += seconds * (2 * rows[:, _PV] + seconds * (rows[:, _VV] + noise / 3))
        rows[:, _PV] += seconds * (rows[:, _VV] + noise / 2)
        rows[:, _VV] += noise

    def hold(self, boxes: Mapping[int, Sequence[float]]) -> None:
        """Puts these tracks at rest on their boxes."""
        if boxes:
            self._rows[list(boxes)] = _rows_for(np.array(list(boxes.values())), _STILL_SPREAD, _STILL_SPREAD)

    def costs(self, boxes: Floats, still: Flags, dormant: Flags) -> tuple[Indices, Indices, Floats]:
        """Each track and box that are within reach, and the pair's negative log-likelihood, less a constant.

        A box may be only a part of a track that is `still`. It must be in the place of one that is `dormant`.
        """
        rows, (centres, sizes), area = self._rows, _split(boxes), _area(self._rows)
        variance = rows[:, _PP] + _JITTER**2 * area
        reach = (np.sqrt(area) + _REACH * np.sqrt(variance))[:, None]
        across, down = (np.abs(rows[:, axis, None] - centres[:, axis]) <= reach for axis in (0, 1))
        tracks, found = np.nonzero(across & down)
        cut = self._cut(self.boxes)[tracks] | self._cut(boxes)[found] | still[tracks, None]
        rows, centres, sizes, variance = rows[tracks], centres[found], sizes[found], variance[tracks]
        offset = np.maximum(np.abs(centres - rows[:, _CENTRE]) - cut * np.abs(sizes - rows[:, _SIZE]) / 2, 0)
        growth = np.log(sizes / rows[:, _SIZE]) * np.where(cut, 0.25, 1) / _SIZE_JITTER
        misfit = np.log1p((offset**2).sum(axis=1) / variance / _TAILS) + np.log1p((growth**2).sum(axis=1) / _TAILS)
        if dormant.any():
            misfit[dormant[tracks] & (offset > np.minimum(sizes, rows[:, _SIZE]) / 2).any(axis=1)] = np.inf
        return tracks, found, (_TAILS / 2 + 1) * misfit + np.log(variance / area[tracks])

    def correct(self, tracks: list[int], boxes: Floats) -> None:
        rows, (centres, sizes), cut = self._rows[tracks], _split(boxes), self._cut(boxes)
        surprise, change = centres - rows[:, _CENTRE], sizes - rows[:, _SIZE]
        noise = _JITTER**2 * _area(rows) + _HIDDEN * ((change * ~cut) ** 2).sum(axis=1)
        gains = rows[:, _PP:_VV] / (rows[:, _PP] + noise)[:, None]
        rows[:, _CENTRE] += gains[:, :1] * surprise
        rows[:, _SPEED] += gains[:, 1:] * surprise
        rows[:, _SIZE] += np.where(cut, 1, np.maximum(gains[:, :1], np.where(change > 0, _GROWTH, _SHRINKAGE))) * change
        rows[:, _VV] -= gains[:, 1] * rows[:, _PV]
        rows[:, _PP:_VV] *= 1 - gains[:, :1]
        self._rows[tracks] = rows

    def renew(self, kept: list[int], new_boxes: Floats) -> None:
        self._rows = np.vstack([self._rows[kept], _rows_for(new_boxes, _JITTER, _FIRST_SPEED)])

    def _cut(self, boxes: Floats) -> Flags:
        """Across, and down: whether each box reaches an edge of the frame, and so has only a part of its object."""
        return (boxes[:, :2] <= 0.005 * self._frame) | (boxes[:, 2:] >= 0.995 * self._frame)


def _rows_for(boxes: Floats, place_spread: float, speed_spread: float) -> Floats:
    centres, sizes = _split(boxes)
    covariance = np.outer(sizes.prod(axis=1), (place_spread**2, 0, speed_spread**2))
    return np.hstack([centres, np.zeros_like(centres), sizes, covariance])


def _split(boxes: Floats) -> tuple[Floats, Floats]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], 1.0)


def _area(rows: Floats) -> Floats:
    return rows[:, _SIZE.start] * rows[:, _SIZE.start + 1]
