"""Which picture is shown with which boxes, whatever the order of their arrival."""

import time

import pytest

from framebus import Preview
from framebus_tools.analytics.tracked_frames import is_tracked
from framebus_tools.services.view.pairing import Pair, Pairing
from framebus_tools.services.view.pictures import Picture
from tests.support.scenes import det

MESSAGES = {
    "p": lambda number: Preview(channel="gate", node="n", seq=0, epoch="a", frame=number, jpeg=b""),
    "d": lambda number: det(number, []),
    "t": lambda number: det(number, [], untracked=[]),
}


@pytest.mark.parametrize(
    ("arrivals", "shown"),
    [
        pytest.param("p0 d0 p1 d2 p3 d3", "d0 d3", id="only the same frame's boxes"),
        pytest.param("p0 t0 p1 t1", "t0 t1", id="one run that tracks"),
        pytest.param("p0 d0 t0 p1 d1 t1 p2 d2 t2", "d0 t0 t1 t2", id="a tracker is waited for, once it is known"),
        pytest.param("t0 p0 d0", "t0", id="the tracker is read first"),
        pytest.param("p0 t0 p1 d1 . . . . . .", "t0 d1", id="a dead tracker only delays"),
        pytest.param("p0 d0 . . . . . p1 d1 t0 p2 d2", "d0 d1 d2", id="a late one is not, and never turns time back"),
    ],
)
def test_pairs(arrivals, shown):
    pairing, taken = Pairing(), []
    for tenths, word in enumerate(arrivals.split()):
        if word != ".":
            pairing.note(MESSAGES[word[0]](int(word[1])), tenths / 10)
        if pair := pairing.take(tenths / 10):
            assert pair.preview.frame == pair.frame.frame
            taken.append(f"{'dt'[is_tracked(pair.frame)]}{pair.frame.frame}")
    assert taken == shown.split()


@pytest.mark.parametrize(("node", "changes", "age"), [("n", {}, 60), ("n", {"file": "a.mp4"}, 0), ("replay-1", {}, 0)])
def test_only_a_cameras_picture_is_as_old_as_its_frame(node, changes, age):
    preview = Preview(channel="gate", node=node, seq=0, epoch="a", frame=0, jpeg=b"")
    pair = Pair(time.monotonic(), preview, det(0, [], time=time.time() - 60, **changes))
    assert pair.at - Picture.of(pair).taken_at == pytest.approx(age, abs=5)
