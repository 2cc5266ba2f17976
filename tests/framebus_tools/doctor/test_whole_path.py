import pytest

from framebus_tools.doctor.whole_path import check, judge
from testkit import synthetic


def result(channel, frame, shown=None, class_id=synthetic.RED):
    box = synthetic.square_at(*shown or (channel, frame))
    found = {"width": 320, "height": 240, "objects": [{"box": box, "class_id": class_id}]}
    return {"channel": str(channel), "frame": frame, "time": frame / 50, **found}


RIGHT = [result(channel, frame) for frame in range(100) for channel in range(4)]


def test_the_cpus_path_is_proven():
    finding = check({"CPU": "any"})
    assert finding.verdict == "ok"
    assert finding.detail.startswith("software → memfd → CPU: PROVEN: 400 of 400 boxes are right")


def test_right_boxes_prove_the_path_and_give_its_rate():
    proven, detail = judge(RIGHT, "")
    assert proven
    assert detail.startswith("400 of 400 boxes are right, at 202 frames/s")


@pytest.mark.parametrize(
    "last",
    [[], [result(3, 99, shown=(2, 99))], [result(3, 99, shown=(3, 98))], [result(3, 99, class_id=0)], RIGHT[-2:-1]],
    ids=["lost", "another camera's", "stale", "wrong colour", "repeated"],
)
def test_one_wrong_frame_refutes_it(last):
    proven, detail = judge(RIGHT[:-1] + last, "")
    assert (proven, detail.split()[0]) == (False, "399")


def test_a_run_that_fails_is_quoted():
    proven, detail = judge([], "framebus node: frames: memfd\nframebus node: error: no GPU\n")
    assert (proven, detail.rpartition("; ")[2]) == (False, "no GPU")


def test_a_crash_after_the_last_result_refutes_it():
    proven, detail = judge(RIGHT, "", -11)
    assert (proven, detail.rpartition("; ")[2]) == (False, "exit status -11")
