"""Tells rounding from a wrong answer, in two runs of a model on the same pictures.

Outputs cannot be compared number by number, because rounding reorders the rows of a model that sorts them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from infer_node.models.boxes import iou
from infer_node.models.detections import Detections

# Of `disagreement`. With real models, bf16 and INT8 give up to 0.26, and another picture 0.45 to 1.
_MAX_MEAN, _MAX_SINGLE, _NEGLIGIBLE = 0.35, 0.6, 0.1
_BEST = 10
_HIGHEST_CUT = 0.3
_FAINT = 0.02  # a sum of scores that is too low to judge by


@dataclass(frozen=True)
class Reference:
    """The right detections for each place of a batch, and for the first few with U and V swapped. None is NaN."""

    places: Sequence[Detections | None]
    swapped: Sequence[Detections | None]

    @cached_property
    def floor(self) -> float:
        """A model may cut its own rows off at a score. Whether a row near that appears is a matter of rounding."""
        lowest = [float(found.scores[-1]) for found in (*self.places, *self.swapped) if found]
        return min([_HIGHEST_CUT, *lowest])


def find_mismatch(batch: Sequence[Detections | None], reference: Reference) -> str | None:
    errors = []
    for place, (got, expected) in enumerate(zip(batch, reference.places, strict=False)):
        if got is None or expected is None:
            continue
        errors.append(error := disagreement(got, expected, reference.floor))
        if error > _NEGLIGIBLE:
            others = {f"the boxes of picture {other + 1}": found for other, found in enumerate(reference.places)}
            if place < len(reference.swapped):
                others["the boxes that it has with U and V swapped"] = reference.swapped[place]
            for what, found in others.items():
                if found and disagreement(got, found, reference.floor) < error / 2:
                    return f"picture {place + 1} of a batch of {len(batch)} gets {what}"
    if errors and (fmean(errors) > _MAX_MEAN or max(errors) > _MAX_SINGLE):
        return f"its boxes differ by up to {max(errors):.0%}, in a batch of {len(batch)}"
    return None


def disagreement(first: Detections, second: Detections, floor: float = 0.0) -> float:
    """From 0 to 1: the share of each one's best boxes, weighted by score above `floor`, that the other lacks."""
    total = missing = 0.0
    for one, other in ((first[:_BEST], second), (second[:_BEST], first)):
        weights, other_weights = (one.scores - floor).clip(0), (other.scores - floor).clip(0)
        overlaps = _overlaps(one, other) * (one.class_ids[:, None] == other.class_ids)
        matched = (overlaps * np.minimum(weights[:, None], other_weights)).max(axis=1, initial=0)
        total, missing = total + weights.sum(), missing + (weights - matched).sum()
    return float(missing / (total + _FAINT))


def _overlaps(first: Detections, second: Detections) -> np.ndarray:
    """The IoU of each pair. Boxes are grown a little, so that two equal ones with no area overlap too."""
    one, other = (
        np.hstack([np.minimum(*corners) - 0.005, np.maximum(*corners) + 0.005])
        for corners in (np.hsplit(found.boxes, 2) for found in (first, second))
    )
    return iou(one[:, None], other)
