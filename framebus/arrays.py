"""A frame's objects as numpy arrays. Imported only on demand, so that numpy stays optional."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framebus.detection import Attribute, Detection, Mask

if TYPE_CHECKING:
    from supervision import Detections

MAX_MASK_PIXELS = 1 << 32
_UNKNOWN = Attribute("", math.nan)


class _Columns(NamedTuple):
    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]
    labels: NDArray[np.str_]
    track_ids: NDArray[np.int64]


class Arrays(_Columns):
    """A frame's boxes, scores, class ids, labels and track ids, as a named tuple of arrays with a row for each object.

    `boxes` is (objects, 4). `track_ids` is -1 for an object that has none.
    The other arrays are made when they are first read. Each is None, or an empty map, if no object has it.
    """

    _objects: Sequence[Detection] = ()
    _width = _height = 0

    @cached_property
    def attributes(self) -> dict[str, NDArray[np.str_]]:
        """The labels, by the attribute's name. An object that has none has an empty one."""
        return {name: np.array([each.label for each in row], np.str_) for name, row in self._by_name().items()}

    @cached_property
    def attribute_scores(self) -> dict[str, NDArray[np.float32]]:
        """NaN for an object that has none."""
        return {name: np.array([each.score for each in row], np.float32) for name, row in self._by_name().items()}

    @cached_property
    def embeddings(self) -> NDArray[np.float32] | None:
        """(objects, length). What an object lacks is NaN."""
        return _stacked([item.embedding for item in self._objects])

    @cached_property
    def keypoints(self) -> NDArray[np.float32] | None:
        """(objects, points, 3): x, y and score. What an object lacks is NaN."""
        return _stacked([item.keypoints for item in self._objects], 3)

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """(objects, height, width), at the frame's size. That of an object with no mask is empty."""
        if not any(item.mask for item in self._objects):
            return None
        if math.prod(shape := (len(self._objects), self._height, self._width)) > MAX_MASK_PIXELS:
            raise ValueError(f"masks of shape {shape} would take over 4 GiB: read each object's `mask` instead")
        masks = np.zeros(shape, np.bool_)
        for plane, item in zip(masks, self._objects, strict=True):
            if item.mask:
                left, top, pixels = stretched(item.mask, self._width, self._height)
                plane[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return masks

    def _replace(self, **changes: Any) -> "Arrays":
        vars(changed := super()._replace(**changes)).update(vars(self))
        return changed

    def _by_name(self) -> dict[str, list[Attribute]]:
        names = dict.fromkeys(name for item in self._objects for name in item.attributes)
        return {name: [item.attributes.get(name, _UNKNOWN) for item in self._objects] for name in names}


def to_numpy(objects: Sequence[Detection], width: int, height: int) -> Arrays:
    arrays = Arrays(
        np.array([item.box for item in objects], np.float32).reshape(-1, 4),
        np.array([item.score for item in objects], np.float32),
        np.array([item.class_id for item in objects], np.int64),
        np.array([item.label for item in objects], np.str_),
        np.array([-1 if item.track_id is None else item.track_id for item in objects], np.int64),
    )
    arrays._objects, arrays._width, arrays._height = objects, width, height
    return arrays


def to_supervision(arrays: Arrays) -> "Detections":
    from supervision import Detections

    boxes, scores, class_ids, labels, track_ids = arrays
    data: dict[str, Any] = {f"{name}_score": column for name, column in arrays.attribute_scores.items()}
    data |= arrays.attributes
    ours = {"class_name": labels, "embedding": arrays.embeddings, "keypoints": arrays.keypoints}
    data |= {key: column for key, column in ours.items() if column is not None}
    tracked = track_ids if (track_ids >= 0).all() else None
    return Detections(boxes, arrays.masks, confidence=scores, class_id=class_ids, tracker_id=tracked, data=data)


def stretched(mask: Mask, width: int, height: int) -> tuple[int, int, NDArray[np.bool_]]:
    """The left, top and pixels of the part of a frame that a mask lies on. A pixel takes the cell under its centre."""
    (x1, y1, x2, y2), (rows, columns) = mask.box, mask.size
    (left, across), (top, down) = _cells_under(x1, x2, columns, width), _cells_under(y1, y2, rows, height)
    return left, top, np.frombuffer(mask.cells(), np.bool_).reshape(rows, columns)[down][:, across]


def _cells_under(start: float, end: float, cells: int, pixels: int) -> tuple[int, NDArray[np.intp]]:
    first, beyond = (min(max(math.ceil(edge - 0.5), 0), pixels) for edge in (start, end))
    shares = (np.arange(first, beyond) + 0.5 - start) / (end - start)
    return first, np.minimum((shares * cells).astype(np.intp), cells - 1)


def _stacked(rows: Sequence[Sequence[Any] | None], *inner: int) -> NDArray[np.float32] | None:
    if not any(rows):
        return None
    stack = np.full((len(rows), max(len(row or ()) for row in rows), *inner), np.nan, np.float32)
    for place, row in zip(stack, rows, strict=True):
        if row:
            place[: len(row)] = row
    return stack
