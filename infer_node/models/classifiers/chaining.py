"""Checks that secondary models suit their detector, and each other."""

from collections.abc import Sequence
from itertools import combinations

from common.errors import UsageError
from infer_node.models.classes import Classes, class_ids, overlap
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.detector import Detector
from infer_node.settings import SecondarySettings


def secondary_classes(detector: Detector, models: Sequence[tuple[Classifier, SecondarySettings]]) -> list[Classes]:
    """The class ids that each model looks at. Raises if one model would overwrite another's answer."""
    classes = [class_ids(detector.labels, settings.classes, detector.name) for _, settings in models]
    for ((one, _), ones), ((other, _), others) in combinations(zip(models, classes, strict=True), 2):
        both = f"{one.name} and {other.name} both give"
        if overlap(ones, others) and one.embeds and other.embeds:
            raise UsageError(f"{both} an embedding, and an object has only one: give them different classes")
        if overlap(ones, others) and (names := set(one.attribute_names) & set(other.attribute_names)):
            raise UsageError(f"{both} the attribute {min(names)}: give them different classes, or one a `name`")
    return classes
