"""Attributes, embeddings, keypoints and masks in the exports and in drawings."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from common.geometry import Rect
from framebus_tools.analytics.drawing import SKELETON, Overlay
from framebus_tools.analytics.export.details import frame_runs
from tests.support.exports import image, refusal, result, thing
from tests.support.scenes import det

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

ELL = {"size": [2, 2], "counts": [0, 2, 1, 1]}  # all but the top right
POSE = [[12.0 + 2 * n, 24.0 + 4 * n, 0.9] for n in range(16)] + [[30.0, 90.0, 0.1]]
RICH = thing(mask=ELL, keypoints=POSE, embedding=[0.6, -0.8], attributes={"=a": {"label": "=b", "score": 0.5}})
TRACKED = RICH | {"box": [12.0, 22.0, 52.0, 102.0], "detected_box": RICH["box"], "track_id": 1}


def test_csv_has_columns_only_for_what_the_results_have(export):
    def table(*frames):
        with export(list(frames), "csv", "out.csv", "--empty-frames").open(encoding="utf-8-sig", newline="") as file:
            header, *body = csv.reader(file)
        return [dict(zip(header, row, strict=True)) for row in body]

    (plain,) = table(result(0, thing()))
    first, rich, empty = table(result(0, thing()), result(1, untracked=[RICH]), result(2))
    assert list(plain)[-1] == "track_id"
    assert list(first.items()) == [*plain.items(), *((key, "") for key in list(rich)[len(plain) :])]
    assert (rich["'=a_label"], rich["'=a_score"], rich["keypoint_16_y"]) == ("'=b", "0.5", "90.0")
    assert (rich["mask_area"], json.loads(rich["mask"])) == ("2400", ELL | {"box": RICH["box"]})
    assert (json.loads(rich["embedding"]), empty["embedding"]) == ([0.6, -0.8], "")


@pytest.mark.parametrize("kind", ["segm", "keypoints"])
@pytest.mark.parametrize("item", [RICH, TRACKED], ids=["detected", "tracked"])
def test_pycocotools_scores_them_even_if_an_object_lacks_them(export, kind, item):
    true = {"id": 1, "image_id": 7, "category_id": 1, "iscrowd": 0, "area": 2400, "bbox": [10, 20, 40, 80]}
    true["segmentation"] = [[10, 20, 30, 20, 30, 60, 50, 60, 50, 100, 10, 100]]
    true |= {"keypoints": [part for x, y, _ in POSE for part in (x, y, 2)], "num_keypoints": 17}
    images, categories = [{"id": 7, "width": 320, "height": 240}], [{"id": 1, "name": "person"}]
    Path("truth.json").write_text(json.dumps({"images": images, "categories": categories, "annotations": [true]}))
    truth = COCO("truth.json")
    found = truth.loadRes(str(export([image(0, "7.jpg", thing(score=0.1), item)], "coco", "out.json")))
    evaluation = COCOeval(truth, found, kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_a_data_set_has_flags_a_skeleton_and_the_masks_area(export):
    data = COCO(str(export([result(0, RICH, thing(label="car", class_id=2))], "coco", "out.json", "--dataset")))
    rich, car = data.anns.values()
    assert (rich["num_keypoints"], rich["keypoints"][-6:]) == (16, [42, 84, 2, 0, 0, 0])
    assert (rich["area"], data.annToMask(rich).sum(), rich["attributes"]) == (2400, 2400, {"=a": "=b"})
    assert (car["area"], data.annToMask(car).sum(), "keypoints" in car) == (3200, 0, False)
    assert (data.cats[1]["keypoints"][9], len(data.cats[1]["skeleton"]), len(data.cats[3])) == ("left_wrist", 19, 2)


@pytest.mark.parametrize("box", [(0, 0, 8, 6), (2, 0, 6, 6), (-3, 1.4, 5.6, 9), (4, 3, 8, 6), (20, 20, 30, 30)])
def test_the_runs_at_the_frames_size_are_the_librarys_mask(box):
    frame = det(0, [thing(box, mask={"size": [2, 2], "counts": [0, 3, 1]})], width=8, height=6)
    runs = frame_runs(frame.objects[0].mask, frame)
    assert np.repeat(np.arange(len(runs)) % 2, runs).tolist() == frame.to_numpy().masks[0].T.ravel().tolist()
    assert all(runs[1:])


def test_masks_of_an_absurd_frame_are_refused(export):
    with refusal("too large for masks"):
        export([result(0, RICH, width=10**6, height=10**6)], "coco", "out.json")


def drawn(item):
    """A 320×240 frame, at twice its size, from x = 100."""
    frame = det(0, [item], width=320, height=240)
    Overlay(picture := Image.new("RGB", (740, 480)), Rect(100, 0, 640, 480)).boxes(frame, frame.objects)
    return np.array(picture).any(axis=2)[:, 100:]


def test_a_mask_is_drawn_on_the_detectors_box():
    moved = thing((200, 20, 240, 100), track_id=1)
    rows, columns = np.nonzero(drawn(moved | {"mask": ELL, "detected_box": [10, 20, 50, 100]}) & ~drawn(moved))
    assert (columns.min(), rows.min(), columns.max(), rows.max(), len(rows)) == (20, 40, 99, 199, 4 * 2400)


@pytest.mark.parametrize(("points", "score", "has_limb"), [(17, 0.9, True), (17, 0.1, False), (18, 0.9, False)])
def test_only_cocos_points_that_are_in_sight_are_joined(points, score, has_limb):
    keypoints = [[0.0, 0.0, 0.0]] * points
    keypoints[5], keypoints[7] = [100.0, 150.0, 0.9], [200.0, 150.0, score]
    picture = drawn(thing(keypoints=keypoints))
    assert (picture[300, 200], picture[300, 300], len(set(SKELETON))) == (True, has_limb, 19)


def test_attributes_are_written_below_the_box(monkeypatch):
    written = []
    monkeypatch.setattr(Overlay, "label", lambda _, text, *place: written.append(text))
    answers = {"color": "red", "has_hat": "yes", "has_bag": "no", "plate": ""}
    drawn(thing(attributes={name: {"label": label, "score": 1} for name, label in answers.items()}))
    assert written == ["person 0.90", "red, has_hat"]
