"""From a batch's outputs to answers."""

import json

import numpy as np
import pytest

from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.heads import Classes, Text, YesOrNo


def answer(heads, *outputs, count=None):
    classifier = Classifier(name="", model=None, convention=None, heads=heads, embeds=len(outputs) > len(heads))
    return classifier.answer([np.asarray(output, np.float32) for output in outputs], count or len(outputs[0]))


def steps(classes):
    return np.eye(3)[classes] * 0.7 + 0.1


@pytest.mark.parametrize(
    ("head", "values", "expected"),
    [
        (Classes("a", "xy", logits=False), [0.25, 0.75], {"a": ("y", 0.75)}),
        (Classes("a", "xy", logits=False), [1.004, 0], {"a": ("x", 1)}),
        (Classes("a", "xy", logits=True), [1001, 1000], {"a": ("x", 0.73106)}),
        (YesOrNo(("a", "b"), logits=False), [0.9, 0.2], {"a": ("yes", 0.9), "b": ("no", 0.8)}),
        (YesOrNo(("a", "b"), logits=True), [1, -1000], {"a": ("yes", 0.73106), "b": ("no", 1)}),
        (Text("a", "-xy", 0, logits=False), steps([0, 1, 1, 0, 1, 2, 2]), {"a": ("xxy", 0.8)}),
        (Text("a", "xy-", 2, logits=False), steps([0, 0, 2, 1]), {"a": ("xy", 0.8)}),
        (Text("a", "xy-", 2, logits=True), np.log(steps([1, 2])) + 5, {"a": ("y", 0.8)}),
        (Text("a", "xy-", 2, logits=True), steps([2, 2]), {}),
    ],
)
def test_a_head_gives_labels_and_scores_in_wire_form(head, values, expected):
    ((attributes, embedding),) = answer((head,), [values])
    assert json.loads(json.dumps(attributes)) == {name: {"label": x, "score": y} for name, (x, y) in expected.items()}
    assert embedding is None


def test_an_embedding_is_a_short_unit_vector_unless_it_has_no_direction():
    found = answer((), [[3e30, -4e30], [1, 1], [0, 0]])
    assert json.dumps([each.embedding for each in found]) == "[[0.6, -0.8], [0.70711, 0.70711], null]"


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_costs_only_its_own_image_and_padding_is_ignored(bad):
    heads = Classes("a", "xy", logits=True), Text("b", "-xy", 0, logits=True)
    classes, text, vectors = np.ones((5, 2)), np.stack([steps([1, 2])] * 5), np.ones((5, 2))
    classes[0, 1] = text[1, 1, 1] = vectors[3, 0] = classes[4, 0] = bad
    assert [each and each.attributes["b"]["label"] for each in answer(heads, classes, text, vectors, count=4)] == [
        None, None, "xy", None,
    ]  # fmt: skip
