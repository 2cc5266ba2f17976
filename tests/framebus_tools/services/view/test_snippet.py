"""The editor's YAML, pasted where its hint says."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UsageError
from framebus_tools.services.view.snippet import Draft, Shape, snippet_for
from framebus_tools.site.reading import read_site
from tests.support.browser import pasted

TRIANGLE, ENDS = [(0.0, 0.0), (0.5, 0.001), (1.0, 1.0)], [(0.5, 0.0), (0.5, 1.0)]
DRAFT = Draft([Shape("bay", TRIANGLE)], [Shape("door", ENDS)], [Shape("", TRIANGLE)])
SOURCE = "rtsp://admin:hunter2@gate.example/a"
YARD = "yard: rtsp://yard.example/a"
SITES = {
    "an address": f"cameras:\n  gate: {SOURCE}  # the main one\n  {YARD}\n",
    "an address on the next line": f"cameras:\n  gate:\n    {SOURCE}\n  {YARD}\n",
    "a query on the next line": f"cameras:\n  gate:\n    {SOURCE}?channel=1&a=[0],{{b}}\n  {YARD}\n",
    "a folded address": f"cameras:\n  gate: >-\n    {SOURCE}\n  {YARD}\n",
    "a block": f"cameras:\n  {YARD}\n  gate:  # the main one\n    source: {SOURCE}\n    fps: 5",
    "wide indents": f"cameras:\n    gate:\n\n        source: {SOURCE}\n    {YARD}\n",
    "a block with shapes": f"cameras:\n  gate:\n    lines:\n      a: [[0, 0], [1, 1]]\n    source: {SOURCE}\n    ignore:\n  {YARD}",  # noqa: E501
    "braces": f"cameras:\n  gate: {{source: '{SOURCE}', fps: 5}}\n  {YARD}\n",
    "braces with shapes": f"cameras:\n  gate: {{\n    zones: {{}},\n    source: '{SOURCE}'}}\n  {YARD}\n",
    "an alias": f"x-a: &a {{source: '{SOURCE}', lines: {{a: [[0, 0], [1, 1]]}}}}\ncameras:\n  gate: *a\n  yard: *a\n",
    "an alias of an address": f"x-a: &a {SOURCE}\ncameras:\n  gate: *a\n  yard: *a\n",
    "a merge": f"x-a: &a {{source: '{SOURCE}'}}\ncameras:\n  gate:\n    <<: *a\n    fps: 5\n  yard: *a\n",
    "one line": f"cameras: {{{YARD}, gate: '{SOURCE}'}}\n",
    "JSON": f'{{"cameras": {{\n  "gate": {{"source": "{SOURCE}"}},\n  "yard": "rtsp://yard.example/a"}}}}\n',
}


def paste(path, text, draft, encoding="utf-8", newline="\n"):
    path.write_text(text, encoding, newline=newline)
    before, snippet = read_site(str(path)), snippet_for(draft, "gate", str(path))
    assert "gate.example" not in str(snippet)
    path.write_text(pasted(text, *snippet), encoding, newline=newline)
    after = read_site(str(path))
    assert (before.complaints(), after.complaints()) == ([], [])
    assert after.cameras == before.cameras
    assert after.rules.get("yard") == before.rules.get("yard")
    return before.rules["gate"], after.rules["gate"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("form", SITES)
def test_however_the_camera_is_written_only_its_shapes_change(tmp_path, form, encoding, newline):
    _, rules = paste(tmp_path / "site.yaml", SITES[form], DRAFT, encoding, newline)
    assert (rules.shapes.zones, rules.shapes.lines) == ({"bay": TRIANGLE}, {"door": ENDS})
    assert rules.ignore == (tuple(TRIANGLE),)


def test_shapes_that_were_merged_in_can_be_deleted(tmp_path):
    before, after = paste(tmp_path / "site.yaml", SITES["an alias"], Draft([], [], []))
    assert (before.has_shapes, after.has_shapes) == (True, False)


def test_a_moved_and_renamed_zone_keeps_its_rules(tmp_path, monkeypatch):
    monkeypatch.setenv("PLATE", "AB123")
    rules = "classes: [car, 'a, b', 3], min-seconds: 2, dwell_seconds:, where: {color: [red, no], plate: '${PLATE}'}"
    text = (
        f"cameras:\n  gate:\n    source: {SOURCE}\n    zones:\n      a: {{points: [[0, 1], [1, 0], [1, 1]], {rules}}}\n"
    )
    before, after = paste(path := tmp_path / "site.yaml", text, Draft([Shape("b", TRIANGLE, was="a")], [], []))
    assert after.zones == {"b": replace(before.zones["a"], points=tuple(TRIANGLE))}
    assert "AB123" not in path.read_text()


NAMES = st.text(min_size=1, max_size=12).filter(str.isprintable) | st.sampled_from(["null", "no", "${A}", "a: b", "1"])


@given(name=NAMES.filter(lambda name: name != "<<"), form=st.sampled_from(["a block", "braces"]))
def test_any_name_stays_as_it_is(tmp_path, name, form):
    _, rules = paste(tmp_path / "site.yaml", SITES[form], Draft([Shape(name, TRIANGLE)], [], []))
    assert list(rules.zones) == [name]


@pytest.mark.parametrize(
    ("zones", "words"),
    [
        ([Shape("a", TRIANGLE), Shape("a", TRIANGLE)], "^zones.a is there twice"),
        ([Shape("", TRIANGLE)], "plain names"),
        ([Shape("a", [*ENDS, ENDS[0]])], "^zones.a must be 3 to 256 different points"),
    ],
)
def test_what_the_site_would_reject_gets_no_yaml(zones, words):
    with pytest.raises(UsageError, match=words):
        snippet_for(Draft(zones, [], []), "gate", None)


def test_the_hint_says_what_it_cannot_know(tmp_path):
    assert "has no site.yaml" in snippet_for(DRAFT, "gate", None).hint
    (path := tmp_path / "site.yaml").write_text(f"cameras:\n  gate: &a {{source: '{SOURCE}'}}\n  yard: *a\n")
    hints = [snippet_for(DRAFT, camera, str(path)).hint for camera in ("gate", "yard", "roof")]
    assert [("uses `*a`" in hint, "has no camera" in hint) for hint in hints] == [(1, 0), (0, 0), (0, 1)]
    path.write_text("cameras:\n  gate: {zones: &z {}}\n  yard: {zones: *z}\n")
    hint = snippet_for(Draft([Shape("a", TRIANGLE, was="old")], [], []), "gate", str(path)).hint
    assert ("If you delete `&z`" in hint, "no longer has old" in hint) == (True, True)
