"""Which objects a secondary model looks at, and when it looks again."""

from types import SimpleNamespace

import pytest

from common.geometry import Rect
from infer_node.settings import SecondarySettings
from infer_node.stage.stage import Secondary
from infer_node.views.crops import Crops
from tests.support.detections import detections

CAR, NUDGED, MOVED = (0, 0.9, 10, 10, 110, 60), (0, 0.9, 12, 11, 112, 61), (0, 0.9, 30, 10, 130, 60)


def looks(*frames, live=True, classes=None, failed=False, **settings):
    """For each (pts, objects…), the regions that are newly cut."""
    crops, cut = Crops(Secondary(None, SecondarySettings(model="m", **settings), classes), live), []

    def ask(region):
        cut[-1].append(region)
        return SimpleNamespace(has_failed=failed)

    for pts, *objects in frames:
        cut.append([])
        epoch, pts = pts if isinstance(pts, tuple) else ("e", pts)
        crops.views(detections(*objects), epoch, pts, ask)
    return cut


@pytest.mark.parametrize(
    ("frames", "options", "expected"),
    [
        ([(0, CAR), (0.5, NUDGED), (0.99, CAR), (1, CAR), (1.5, CAR)], {}, [1, 0, 0, 1, 0]),
        ([(0, CAR), (0.1, CAR)], {"live": False}, [1, 1]),
        ([(0, CAR), (4, CAR), (5, CAR)], {"live": False, "every": 5}, [1, 0, 1]),
        ([(0, CAR), (0.1, CAR)], {"every": 0}, [1, 1]),
        ([(0, CAR), (0.1, MOVED)], {}, [1, 1]),
        ([(n / 10, (0, 0.9, 10 + 5 * n, 10, 110 + 5 * n, 60)) for n in range(4)], {}, [1, 0, 0, 1]),
        ([(0, CAR), (0.1, (1, *CAR[1:]))], {}, [1, 1]),
        ([(0, CAR), (0.1,), (0.2, CAR)], {}, [1, 0, 1]),
        ([(0, CAR), (0.1, CAR, NUDGED), (0.2, CAR)], {}, [1, 2, 1]),
        ([(0, CAR), (("next", 0), CAR)], {}, [1, 1]),
        ([(None, CAR), (None, CAR)], {}, [1, 1]),
        ([(0, CAR), (0.1, CAR)], {"failed": True}, [1, 1]),
    ],
    ids=[
        *("a camera", "a file", "a file with every", "every frame", "moved", "creeping", "another class"),
        *("gone between", "a rival", "another epoch", "images", "unanswered"),
    ],
)
def test_only_the_same_still_object_keeps_its_answer(frames, options, expected):
    assert list(map(len, looks(*frames, **options))) == expected


def test_objects_are_chosen_by_class_size_and_score_and_cut_whole():
    objects = (1, 0.9, 0, 0, 50, 50), (0, 0.8, 0, 0, 50, 19), (0, 0.7, 1.6, 2.5, 30.2, 40), (0, 0.6, 0, 0, 50, 50)
    assert looks((0, *objects), classes={0}, min_size=20, max_objects=1) == [[Rect(1, 2, 30, 38)]]
