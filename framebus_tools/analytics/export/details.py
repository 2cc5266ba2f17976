"""What some results have besides boxes. A table's columns, and COCO's keys, must be known before the first object."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from common.errors import UsageError
from framebus import Detection, Frame, Mask
from framebus.arrays import stretched

_MAX_PIXELS = 1 << 28


@dataclass
class Details:
    """`keypoints` has the most points that an object had, by its label."""

    attributes: set[str] = field(default_factory=set)
    keypoints: Counter[str] = field(default_factory=Counter)
    has_masks: bool = False
    has_embeddings: bool = False

    @classmethod
    def union(cls, parts: Iterable["Details"]) -> "Details":
        whole = cls()
        for part in parts:
            whole.attributes |= part.attributes
            whole.keypoints |= part.keypoints
            whole.has_masks |= part.has_masks
            whole.has_embeddings |= part.has_embeddings
        return whole

    def note(self, objects: Iterable[Detection]) -> None:
        for item in objects:
            self.attributes.update(item.attributes)
            self.has_masks |= item.mask is not None
            self.has_embeddings |= item.embedding is not None
            if item.keypoints:
                self.keypoints[item.label] = max(self.keypoints[item.label], len(item.keypoints))


def frame_runs(mask: Mask | None, frame: Frame) -> list[int]:
    """The `counts` of COCO's uncompressed RLE, at the frame's size. Every second one is inside the object."""
    if (end := frame.width * frame.height) > _MAX_PIXELS:
        raise UsageError(f"frame {frame.frame} is too large for masks: the limit is {_MAX_PIXELS:,} pixels")
    if mask is None:
        return [end]
    left, top, pixels = stretched(mask, frame.width, frame.height)
    columns, rows = np.nonzero(np.diff(pixels.T, prepend=False, append=False))
    edges, times = np.unique((left + columns) * frame.height + top + rows, return_counts=True)
    changes = edges[(times == 1) & (edges < end)]  # a run may go on from one column's foot to the next one's head
    return list(np.diff(changes, prepend=0, append=end).tolist())
