"""Checks that a model's outputs for a test picture make sense when they are read as a family reads them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from infer_node.models.family import LARGEST_FRACTION, Array, BoxUnit, Signature

Sample = Callable[[], Mapping[str, Array]]
"""Gives the outputs for the test picture. The first call compiles and runs the model."""

_NOISE = 0.01  # of rounding, in 8 or 16 bits
_MANY = 50
_USUAL_EXTRAS = (1, 32, 2 * 17, 3 * 17)  # an angle or objectness, mask coefficients, and COCO's keypoints


class Misfit(Exception):
    """The outputs cannot be this family's, whatever the user says."""


class Verdict(NamedTuple):
    """With a `doubt`, the outputs may be this family's, but only --family makes it so."""

    box_unit: BoxUnit | None
    doubt: str = ""
    keypoints: tuple[int, int] | None = None


class Verifiable(ABC):
    """A family of ours whose output shapes other models have too. Plug-ins are taken at their word."""

    task = "detect"

    @abstractmethod
    def verify(self, sample: Sample, model: Signature) -> Verdict:
        """Raises `Misfit`, with the reason."""


def without_padding(boxes: Array) -> Array:
    """The boxes that are not padding, which is 0 or -1."""
    kept: Array = boxes[(boxes > _NOISE).any(axis=1)]
    return kept


def are_integers(values: Array) -> bool:
    return bool(np.all(np.abs(values - values.round()) <= _NOISE))


def unit_of(boxes: Array) -> BoxUnit | None:
    """Large values prove that boxes are in pixels. Small ones prove nothing: the model may have found nothing."""
    return "pixels" if (boxes > LARGEST_FRACTION).any() else None


def are_many(boxes: Array) -> bool:
    """Whether there are enough different boxes to judge by their spread."""
    return len(np.unique(boxes[:, 0] + 3 * boxes[:, 1])) > _MANY


def are_fractions(boxes: Array) -> bool:
    boxes = without_padding(boxes)
    return len(boxes) > 0 and bool(((boxes >= -_NOISE) & (boxes <= 1 + _NOISE)).all(axis=1).mean() > 0.75)


def are_corners(boxes: Array) -> bool:
    """Whether they can be (x1, y1, x2, y2). A model may turn a few unlikely boxes inside out."""
    boxes = without_padding(boxes)
    return not len(boxes) or bool((boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.8)


def check_scores(scores: Array) -> None:
    if scores.min() < -_NOISE or scores.max() > 1 + _NOISE:
        span = f"from {scores.min():.3g} to {scores.max():.3g}"
        raise Misfit(f"its scores would run {span}, so they are logits, or include masks, keypoints or angles")


def check_classes(classes: int, model: Signature) -> str:
    """Compares a number of class scores with the labels. Returns any doubt: a user's file may name only some."""
    extra = classes - model.classes
    surplus = f"it has {classes} scores for {model.classes} labels, so the rest may be masks, keypoints or an angle"
    if model.all_named and extra > 0:
        raise Misfit(f"{surplus} (if they are classes, name them all with --labels)")
    return surplus if model.classes and extra in _USUAL_EXTRAS else ""


def check_centres(boxes: Array) -> None:
    """Checks that boxes are (centre, size). Among many, some are then smaller than their distance from the origin."""
    if are_many(boxes) and (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.99:
        raise Misfit("its boxes are corners, not centres and sizes")


def check_in_frame(centres: Array) -> None:
    if len(centres) and (np.abs(centres - 0.5) > 0.75).any(axis=1).mean() > 0.5:
        raise Misfit("its boxes would lie outside the picture")


def check_list(corners: Array, scores: Array, class_ids: Array, model: Signature) -> BoxUnit | None:
    """Checks a list of final objects, which may be padded or empty. Returns the boxes' unit, if it shows."""
    found = (scores > 0) & (class_ids >= 0)
    if (scores > 1 + _NOISE).any():
        raise Misfit(f"its scores would reach {scores.max():.3g}")
    if not are_integers(class_ids[found]):
        raise Misfit("its classes would not be whole numbers")
    corners = without_padding(corners[found])
    if not are_corners(corners):
        raise Misfit("its boxes are not corners")
    unit, centres = unit_of(corners), (corners[:, :2] + corners[:, 2:]) / 2
    check_in_frame(centres / (model.width, model.height) if unit == "pixels" else centres)
    return unit
