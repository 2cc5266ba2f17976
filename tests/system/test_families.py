"""Models, filters and crops, through the real processes."""

import re
import textwrap
from collections import Counter

import numpy as np
import pytest

from testkit import coco, synthetic
from tests.rig.fixtures import FAST_PATH
from tests.support import families, media
from tests.support.media import assert_own_pixels, frames_of, save


@pytest.mark.parametrize(
    ("family", "build"),
    [("rt-detr", families.rt_detr_authors), ("yolov8", lambda: families.taking(np.uint8, families.yolov8()))],
)
def test_a_family_runs_on_imported_surfaces(start, rig, clip, tmp_path, family, build):
    """These two have what the others lack: outputs and inputs of integers, channels last, and GridSample."""
    options = "-m", save(build(), tmp_path / "model.xml"), "--family", family, "-bs", 2, "-ns", 1, "-fr", 6
    run = start("run", "-i", clip(), *options, *FAST_PATH, "--decoder", "vpl", env=rig.env)
    node, decoder = run.node().pid, run.decoder(0).pid
    batches = [line.count("stream_id") for line in run.wait().stdout.splitlines() if "Frames" in line]
    assert (sum(batches), max(batches)) == (6, 2)
    trace = rig.trace()
    assert trace.read_from(node, decoder) == Counter(trace.written(decoder)[:6])


@pytest.mark.parametrize(("folder", "direct", "batch"), [("yolox_nano", 0.323, 4), ("AGPL-yolo11n-int8", 0.468, 1)])
def test_real_models_score_what_they_score_by_themselves(folder, direct, batch):
    options = ["-m", str(media.data(f"models/{folder}")), "-bs", str(batch)]
    assert coco.average_precision(media.data("coco"), options, 80)[0] >= direct - 0.02


@pytest.mark.parametrize(
    ("folder", "kind", "least"),
    [("AGPL-yolov8n-pose-int8", "keypoints", 0.53), ("AGPL-yolo26n-seg-int8", "segm", 0.27)],
)
def test_real_keypoints_and_masks_score_what_they_score_by_themselves(folder, kind, least):
    options = ["-m", str(media.data(f"models/{folder}")), "-bs", "1"]
    assert coco.average_precision(media.data("coco"), options, 80, kind)[0] >= least


def test_a_model_that_cannot_be_batched_says_so_and_misses_no_frame(analyse):
    model = media.data("models/person-vehicle-bike-detection-2004")
    run = analyse("-i", media.cars(), "-m", model, "-bs", 4, "-nr", 2, "-fr", 8, "--threshold", 0.3)
    assert "runs at batch 1, with more requests" in run.log
    assert "batch 1, 8 requests" in run.log
    assert [result["objects"][0]["label"] for result in run.results] == ["vehicle"] * 8


def test_an_export_for_a_larger_batch_takes_single_frames(analyse, clip, tmp_path):
    assert_own_pixels(analyse("-i", clip(), "-m", save(families.yolov8(batch=4), tmp_path / "four.xml")).results)


def test_filters_hold_for_the_node_and_for_one_camera(start, clip, tmp_path):
    save(families.yolov8(), tmp_path / "model.xml")  # it gives each square twice
    (tmp_path / "labels.txt").write_text("blue\ngreen\nred\n")
    cameras = {"usual": "", "lax": "threshold: 0.5", "one": "threshold: 0.5, max_objects: 1"}
    cameras["blue"] = "threshold: 0.5, classes: [blue, green]"
    lines = "".join(f"  {name}: {{source: {clip(0, 7)}, {keys}}}\n" for name, keys in cameras.items())
    (tmp_path / "site.yaml").write_text(f"model: model.xml\nclasses: red\nnms_iou: 1\ncameras:\n{lines}")
    results = start("run", "-c", "site.yaml", "--threshold", 0.99, "-bs", 4, "--format", "jsonl").wait().results
    counts = {(result["channel"], len(result["objects"])) for result in results}
    assert counts == {("usual", 0), ("lax", 2), ("one", 1), ("blue", 0)}
    assert "no class 'rde': did you mean red" in start("run", "-c", "site.yaml", "--classes", "rde").wait(2).log


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_crop_hides_the_rest_and_boxes_stay_in_the_frames_pixels(analyse, tmp_path, degrees):
    pixels = synthetic.picture(1, 20)
    pixels[180:220, 10:50] = 255  # outside the crop
    stored = synthetic.write_clip(tmp_path / "stored.mp4", [np.ascontiguousarray(np.rot90(pixels, -degrees // 90))])
    clip = media.ffmpeg("-i", stored, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", tmp_path / "turned.mp4")
    (result,) = analyse("-i", clip, "--crop", "0.5,0.05,0.9,0.5").results
    assert (result["width"], result["height"]) == (320, 240)
    assert result["objects"][0]["box"] == pytest.approx(synthetic.square_at(1, 20), abs=1.5)


def test_vpp_is_given_the_crop(start, rig, model, clip):
    options = "--crop", "0.5,0.1,1,0.6", "--decoder", "vpl", "--format", "jsonl"
    run = start("run", "-i", clip(), "-m", model, *options, *FAST_PATH, "-bs", 1, env=rig.env)
    decoder = run.decoder(0).pid
    assert frames_of(run.wait().results, 0) == list(range(25))
    assert {job["source"] for job in rig.trace().vpp_jobs(decoder)} == {"160,24,160,120"}


def test_the_documented_family_of_a_users_own_works(analyse, start, clip, tmp_path):
    code = re.search(r"```python\n(.*?)```", (media.ROOT / "docs/models.md").read_text(), re.DOTALL)[1]
    (tmp_path / "acme.py").write_text(textwrap.dedent(code))
    families.install_plug_in(tmp_path, acme="acme:Acme", bad="no:No")
    model = save(families.acme(), tmp_path / "own.xml")
    run = analyse("-i", clip(), "-m", model, env={"PYTHONPATH": tmp_path})
    assert_own_pixels(run.results)
    assert "cannot load the family bad" in run.log


def test_models_lists_the_catalogue_and_describes_a_file(start):
    assert "yolox-nano *" in start("models").wait().stdout
    shown = start("models", media.data("models/AGPL-yolo11n-int8")).wait().stdout
    assert all(fact in shown for fact in ("is yolov8: 640×640 RGB", "any (checked)", "9 traffic light"))
