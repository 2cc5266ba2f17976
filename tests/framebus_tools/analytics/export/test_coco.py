import json
from pathlib import Path

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.support.exports import image, refusal, result, thing

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def ground_truth(images, categories):
    """Each image, by its name and id, has the box of `thing()`, in the last category."""
    box = {"bbox": [10, 20, 40, 80], "area": 3200, "iscrowd": 0, "category_id": categories[-1][1]}
    content = {
        "images": [{"id": number, "file_name": name, "width": 320, "height": 240} for name, number in images.items()],
        "categories": [{"id": number, "name": name} for name, number in categories],
        "annotations": [{"id": n, "image_id": number, **box} for n, number in enumerate(images.values(), 1)],
    }
    Path("truth.json").write_text(json.dumps(content))
    return "truth.json"


def average_precision(truth, results):
    truth = COCO(str(truth))
    evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return round(evaluation.stats[0], 6)


@pytest.mark.parametrize(
    ("label", "category"), [("person", 1), ("stop_sign", 13), ("tvmonitor", 72), ("toothbrush", 90)]
)
def test_cocos_own_images_and_categories_need_no_annotations(export, label, category):
    names = {"000000397133.jpg": 397133, "COCO_val2014_000000000042.jpg": 42}
    frames = [image(n, f"val/{name}", thing(label=label)) for n, name in enumerate(names)]
    assert average_precision(ground_truth(names, [("any", category)]), export(frames, "coco", "out.json")) == 1


def test_ids_come_from_the_annotations_by_name(export):
    truth = ground_truth({"a\\1.jpg": 8, "b/1.jpg": 5}, [("hard-hat", 0), ("vest", 1), ("hard-hat", 2)])
    frames = [image(n, f"data/{folder}/1.jpg", thing(label="Hard Hat")) for n, folder in enumerate("ab")]
    output = export(frames, "coco", "out.json", "--annotations", truth)
    assert [(each["image_id"], each["category_id"]) for each in json.loads(output.read_text())] == [(8, 2), (5, 2)]
    assert average_precision(truth, output) == 1


def test_a_video_becomes_a_data_set_that_its_results_score_against(export):
    frames = [result(0), result(5, thing(label="人", class_id=2, track_id=9), thing(label="dog", class_id=2))]
    dataset = COCO(str(path := export(frames, "coco", "set.json")))
    assert [each["file_name"] for each in dataset.imgs.values()] == ["gate/000000.jpg", "gate/000005.jpg"]
    assert {number: each["name"] for number, each in dataset.cats.items()} == {3: "人", 4: "dog"}
    assert (dataset.anns[1]["image_id"], dataset.anns[1]["area"], dataset.anns[1]["track_id"]) == (2, 3200, 9)
    assert average_precision(path, export(frames, "coco", "out.json", "--annotations", path)) == 1
    assert (
        COCO(str(export([image(0, "7.jpg", thing())], "coco", "set.json", "--dataset"))).imgs[1]["file_name"] == "7.jpg"
    )


def test_what_lowers_the_score_is_logged(export, caplog):
    truth = ground_truth({"a.jpg": 1, "b.jpg": 2}, [("person", 1)])
    frames = [image(0, "a.jpg", thing(), thing(label="dog"), width=640), image(1, "c.jpg")]
    assert len(json.loads(export(frames, "coco", "out.json", "--annotations", truth).read_text())) == 1
    for words in ("such as c.jpg", "left out: dog", "1 of the images in truth.json were not analysed", "another size"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("frames", "options", "complaint"),
    [
        ([image(0, "1.jpg", thing(label="vehicle"))], [], "COCO has no category 'vehicle'"),
        ([image(0, "1.jpg", thing()), image(1, "b.jpg")], [], "b.jpg is no number"),
        ([image(0, "a/1.jpg", thing()), image(1, "b/1.jpg")], [], "would both be image 1"),
        ([result(0), result(0, epoch="e-1")], [], "in the results twice"),
        ([image(0, "c.jpg", thing())], ["--annotations", "truth.json"], "it has a.jpg, and not c.jpg"),
        ([image(0, "a.jpg", thing(label="dog"))], ["--annotations", "truth.json"], "no category for any"),
        ([result(0)], ["--annotations", "results.jsonl"], "is no COCO annotations file"),
        ([result(0)], ["--annotations", "none.json"], "cannot read none.json"),
    ],
)
def test_a_failure_leaves_the_earlier_export(export, tmp_path, frames, options, complaint):
    ground_truth({"a.jpg": 1}, [("person", 1)])
    (tmp_path / "out.json").write_text("good")
    with refusal(complaint):
        export(frames, "coco", "out.json", *options)
    assert (tmp_path / "out.json").read_text() == "good"
    assert not list(tmp_path.glob(".*"))
