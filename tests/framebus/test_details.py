"""Attributes, embeddings, keypoints and masks, from the wire and from files."""

import copy
import json
import pickle
from dataclasses import asdict

import msgpack
import numpy as np
import pytest

from framebus import Attribute, Keypoint, stored
from framebus.messages import parse
from framebus_tools import printing
from tests.support.scenes import status
from tests.support.stored import CAR, frame, line

RED = {"color": {"label": "red", "score": 0.75}}
ELL = {"size": [2, 3], "counts": [0, 2, 1, 1, 1, 1]}  # 100, then 111
RICH = CAR | {"box": [1.0, 2.0, 7.0, 6.0], "attributes": RED, "embedding": [0.0, 1.0], "mask": ELL}
RICH |= {"keypoints": [[1.0, 2.0, 0.5]]}
EVENT = {"id": "1", "type": "enter", "name": "bay", "track_id": 1, "label": "car", "box": CAR["box"]}


def from_wire(kind="det", **changes):
    return parse([f"{kind}/gate/".encode(), msgpack.packb(frame(0, **changes))])


def from_file(kind="det", **changes):
    return stored.to_entry(line(0, topic=f"{kind}/gate/", **changes)).message


@pytest.mark.parametrize("read", [from_wire, from_file])
def test_details_are_typed_frozen_and_hashable(read):
    rich, plain = (found := read(objects=[RICH, CAR])).objects
    assert (rich.attributes, rich.embedding) == ({"color": Attribute("red", 0.75)}, (0, 1))
    assert (rich.keypoints, rich.mask.cells()) == ((Keypoint(1, 2, 0.5),), bytes([1, 0, 0, 1, 1, 1]))
    assert (plain.attributes, plain.embedding, plain.keypoints, plain.mask) == ({}, None, None, None)
    assert len({found, pickle.loads(pickle.dumps(found)), copy.deepcopy(found)}) == 1
    assert json.loads(json.dumps(asdict(rich)))["attributes"] == {"color": ["red", 0.75]}
    with pytest.raises(TypeError, match="cannot be changed"):
        plain.attributes["color"] = Attribute("blue", 1)
    assert read("event", **EVENT, attributes=RED).attributes["color"].label == "red"
    assert read("event", **EVENT).attributes == {}


def test_a_status_counts_unanswered_crops():
    assert (status("online").unanswered, status("online", unanswered=3).unanswered) == (0, 3)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"attributes": {"color": "red"}}, "each with a `label` and a `score`"),
        ({"attributes": {"plate": {"label": 7, "score": 1}}}, "each with a `label`"),
        ({"embedding": [0.5, float("nan")]}, "`embedding` must be"),
        ({"embedding": [0.5, 10**400]}, "too large"),
        ({"embedding": [0.0] * 20000}, "up to 16384 numbers"),
        ({"keypoints": [[1, 2]]}, r"\[x, y, score\]"),
        ({"mask": {"size": [2, 3], "counts": "0211"}}, "list of whole `counts`"),
        ({"mask": {"size": [10**6, 10**6], "counts": [10**12]}}, "sides must be from 1 to 256"),
        ({"mask": {"size": [2, 3], "counts": [10**12, 6 - 10**12]}}, "add up"),
        ({"mask": {"size": [2, 3], "counts": []}}, "add up"),
    ],
)
def test_an_edited_detail_is_named(changes, complaint):
    with pytest.raises(ValueError, match=f"object 2: .*{complaint}"):
        from_file(objects=[CAR, RICH | changes])


def test_arrays_carry_the_details_and_are_still_a_named_tuple_of_five():
    arrays = from_wire(objects=[RICH, CAR]).to_numpy()
    assert len(arrays) == 5
    assert list(arrays._asdict()) == ["boxes", "scores", "class_ids", "labels", "track_ids"]
    for each in (pickle.loads(pickle.dumps(arrays)), arrays._replace(scores=None)):
        assert each.attributes["color"].tolist() == ["red", ""]
        np.testing.assert_equal(each.attribute_scores["color"], [0.75, np.nan])
        np.testing.assert_equal(each.embeddings, [[0, 1], [np.nan] * 2])
        np.testing.assert_equal(each.keypoints, [[[1, 2, 0.5]], [[np.nan] * 3]])
        assert each.masks.sum(axis=(1, 2)).tolist() == [16, 0]
    plain = from_wire().to_numpy()
    assert (plain.attributes, plain.embeddings, plain.keypoints, plain.masks) == ({}, None, None, None)


@pytest.mark.parametrize(
    ("changes", "rows"),
    [
        ({}, "00000000 00000000 01100000 01100000 01111110 01111110"),
        ({"box": [0, 0, 2, 2], "detected_box": [5, 0, 8, 2]}, "00000100 00000111" + " 00000000" * 4),
        ({"box": [-2, -1, 4, 3]}, "00000000 11110000 11110000" + " 00000000" * 3),
        ({"box": [3, 3, 3, 3]}, " 00000000" * 6),
    ],
    ids=["doubled", "tracked", "outside", "empty"],
)
def test_a_mask_is_stretched_onto_the_detectors_box(changes, rows):
    (mask,) = from_wire(objects=[RICH | changes]).to_numpy().masks
    assert ["".join(map(str, row)) for row in mask.astype(int)] == rows.split()


def test_masks_of_an_absurd_frame_are_refused():
    with pytest.raises(ValueError, match="4 GiB"):
        _ = from_file(objects=[RICH], width=10**6, height=10**6).to_numpy().masks


def test_supervision_gets_them_too():
    pytest.importorskip("supervision")
    found = from_wire(objects=[CAR, RICH]).to_supervision()
    (red,) = found[found["color"] == "red"]
    assert (red[1].shape, red[1].sum(), red[5]["color_score"]) == ((6, 8), 16, 0.75)
    assert (red[5]["embedding"].tolist(), red[5]["keypoints"].tolist()) == ([0, 1], [[1, 2, 0.5]])
    assert list(from_wire().to_supervision().data) == ["class_name"]


def test_text_output_shows_attributes_on_the_objects_own_line():
    result = frame(0, objects=[CAR | {"attributes": RED | {"plate": {"label": "A\n1", "score": 1}}}, CAR])
    assert printing.as_sentence(result).endswith(": car 0.50 (color=red, plate=A\\n1), car 0.50")
    assert [text.partition("0.50000")[2] for text in printing.as_text([result]).splitlines()[1:]] == [
        " (color=red, plate=A\\n1)",
        "",
    ]
