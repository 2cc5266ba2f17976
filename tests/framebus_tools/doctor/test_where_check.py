"""What `framebus check` says of a rule's `where`."""

import pytest

from framebus_tools.doctor.where_check import never_given
from framebus_tools.site.reading import read_site
from infer_node.models.classifiers.heads import Classes, Text, YesOrNo

HEADS = [
    (Classes("color", ["Red", "gray", "teal, dark"], logits=False), frozenset({0})),
    (YesOrNo(("has_hat",), logits=False), frozenset({1})),
    (Text("plate", ["", "a"], 0, logits=False), None),
]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("where: {Color: 'red, gray', has_hat: true, plate: AB123}", None),
        ("where: {color: 'teal, dark'}, classes: [car]", None),
        ("where: {color: [red, grey]}", "the color grey, but the labels are Red, gray"),
        ("where: {has_hat: maybe}", "the labels are yes, no"),
        ("where: {colour: red}", "they give color, has_hat, plate"),
        ("where: {color: red}, classes: [person]", "they give has_hat, plate"),
    ],
)
def test_a_where_that_can_never_fit_is_found(tmp_path, rule, complaint):
    (path := tmp_path / "site.yaml").write_text(
        f"cameras: {{a: {{source: a.mp4, lines: {{door: {{points: [[0, 0], [1, 1]], {rule}}}}}}}}}"
    )
    found = list(never_given(read_site(str(path)).rules["a"].lines["door"], {0: "car", 1: "person"}, HEADS))
    assert [complaint in each for each in found] == [True] * bool(complaint)
