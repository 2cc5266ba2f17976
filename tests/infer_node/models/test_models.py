import json

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops
import pytest
from PIL import Image

from common.errors import UsageError
from infer_node.models.classes import class_ids
from infer_node.models.files.labels import read_labels
from infer_node.models.filter import Filter
from infer_node.models.loading import load_detector
from infer_node.settings import ModelSettings
from testkit import synthetic
from tests.support import families
from tests.support.detections import rows_of
from tests.support.families import load
from tests.support.media import data, save


def dynamic_onnx(path, **metadata):
    """Any batch and size in; out, [batch, 6, cells] as from a YOLOv8 of two classes."""
    text = """<ir_version: 8, opset_import: ["": 17]>
    yolo (float[n, 3, h, w] images) => (float[n, 6, cells] output0) <int64[3] flat = {0, 3, -1}> {"""
    for stride in (8, 16, 32):
        text += f"p{stride} = MaxPool<kernel_shape=[{stride}, {stride}], strides=[{stride}, {stride}]>(images)\n"
        text += f"f{stride} = Reshape(p{stride}, flat)\n"
    text += "all = Concat<axis=2>(f8, f16, f32)\nnothing = Sub(all, all)\noutput0 = Concat<axis=1>(nothing, nothing)}"
    model = onnx.parser.parse_model(text)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def test_ssd_rows_are_split_by_image_sorted_and_cut_at_the_end_marker(model):
    box = [0.0, 0.0, 0.5, 0.5]
    rows = [[0, 1, 0.5], [0, 2, 0.75], [0, 3, 0.25], [1, 4, 0.5], [2, 5, 1.0], [-1, 0, 0], [1, 6, 1.0]]
    found = load(model).detect([np.float32([[[row + box for row in rows]]])], [Filter()] * 2)
    assert list(map(rows_of, found)) == [[[2, 0.75, *box], [1, 0.5, *box]], [[4, 0.5, *box]]]


@pytest.mark.parametrize(("folder", "family"), [("person-detection-0200", "ssd"), ("yolox_nano", "yolox")])
def test_real_models_are_recognised_and_batched(folder, family):
    detector = load(data(f"models/{folder}"), 4)
    assert (detector.family.name, detector.label(0), detector.fixed_batch) == (family, "person", None)


@pytest.mark.parametrize(
    ("folder", "family"),
    [("AGPL-yolov5n", "yolov5"), ("AGPL-yolo26n-int8", "yolo-end-to-end"), ("deimv2-atto", "rt-detr")],
)
def test_a_real_models_best_box_is_one_that_coco_has(folder, family):
    path, detector = data("coco/val2017/000000017627.jpg"), load(data(f"models/{folder}"))
    truth = json.loads(data("coco/instances_val2017.json").read_text())
    names = {category["id"]: category["name"] for category in truth["categories"]}
    with Image.open(path) as image:
        (found,) = families.detect(detector, [np.array(image.convert("RGB"))])
    own = [item for item in truth["annotations"] if item["image_id"] == int(path.stem)]
    boxes = [item["bbox"] for item in own if names[item["category_id"]] == detector.label(found.class_ids[0])]
    corners = np.array([(x, y, x + width, y + height) for x, y, width, height in boxes])
    assert detector.family.name == family
    assert np.abs(corners - found.boxes[0]).max(axis=1).min() < 15


def test_a_model_that_mixes_its_images_up_is_not_batched(tmp_path):
    f = families.Finder()
    shapely = f.table(300, ops.cumsum(f.corners * families.PIXELS, 0), f.score, f.class_id)
    assert load(save(f.model(output0=shapely), tmp_path / "mixer.xml"), 2).fixed_batch == 1


def test_a_model_that_reads_only_a_corner_is_batched(tmp_path):
    assert load(save(synthetic.null_model(), tmp_path / "null.xml"), 2).fixed_batch is None


def test_loading_a_model_again_adds_nothing_to_the_cache(tmp_path):
    core, settings = ov.Core(), ModelSettings(model=str(save(synthetic.square_finder(), tmp_path / "squares.xml")))
    core.set_property({"CACHE_DIR": str(cache := tmp_path / "cache")})
    load_detector(core, settings, 2)
    first = set(cache.iterdir())
    load_detector(core, settings, 2)
    assert set(cache.iterdir()) == first != set()


def test_onnx_metadata_gives_size_and_labels_and_the_user_beats_it(tmp_path, caplog):
    path = dynamic_onnx(tmp_path / "a.onnx", names={0: "hard hat", 1: "vest"}, imgsz=[96, 128], task="detect")
    detector = load(path)
    assert str(detector).startswith("a is yolov8: 128×96 RGB, letterboxed (centre, grey 114), mean 0, scale 255")
    assert detector.labels == {0: "hard hat", 1: "vest"}
    assert class_ids(detector.labels, ["Hard_Hat, 7"], detector.name) == {0, 7}
    (tmp_path / "own").write_text("x\ny\n")
    options = {"input_size": "64x32", "colour_order": "bgr", "mean": "1,2,3", "scale": "4", "fit": "stretch"}
    detector = load(path, labels=str(tmp_path / "own"), **options)
    assert ("64×32 BGR, stretched, mean 1,2,3, scale 4" in str(detector), detector.label(1)) == (True, "y")
    assert not caplog.text
    assert load(dynamic_onnx(tmp_path / "b.onnx")).canvas.width == 640
    assert "choose with --input-size" in caplog.text


def test_detr_and_rt_detr_look_alike_unless_a_config_tells(tmp_path):
    path = save(families.rt_detr_hugging_face(), tmp_path / "model.xml")
    with pytest.raises(UsageError, match="may be detr or rt-detr: say which with --family"):
        load(path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "d_fine", "id2label": {"0": "cat"}}))
    assert (load(path).family.name, load(path).labels) == ("rt-detr", {0: "cat"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "no\r\ncafé table \r\n\r\n".encode("utf-16")),
        ("a.names", "0  no\n1  café table".encode("cp1252")),
        ("a.txt", "0: no\n\n1: café table\n".encode("utf-8-sig")),
        ("a.json", '["no", "café table"]'.encode()),
        ("a.json", '{"id2label": {"1": "café table", "0": "no"}}'.encode()),
        ("data.yaml", "nc: 2\nnames: [no, café table]".encode()),
    ],
)
def test_labels_as_people_keep_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(read_labels(tmp_path / name).items()) == [(0, "no"), (1, "café table")]


def test_what_cannot_be_loaded_is_named_with_its_cause(tmp_path):
    image = ops.parameter([1, 3, 8, 8], np.float32)
    save(ov.Model([ops.relu(image)], [image]), tmp_path / "classifier.xml")
    save(synthetic.square_finder(), tmp_path / "orphan.xml").with_suffix(".bin").unlink()
    yolo = save(families.yolov8(), tmp_path / "yolo.xml")
    for name in ("text.onnx", "best.pt", "gaps"):
        (tmp_path / name).write_text("not a\n\nmodel")
    for model, settings, complaint in [
        (tmp_path / "classifier.xml", {}, "classifier is no detector .* --family"),
        (tmp_path / "orphan.xml", {}, r"orphan.bin, are missing"),
        (tmp_path / "text.onnx", {}, "cannot read the model .*text.onnx"),
        (tmp_path / "best.pt", {}, "export the model"),
        (dynamic_onnx(tmp_path / "obb.onnx", names={0: "a"}, task="obb"), {}, "rotated boxes"),
        (tmp_path, {}, "several models"),
        ("vehicle-detection-200", {}, "did you mean the name vehicle-detection-0200"),
        (yolo, {"family": "yolo"}, "no --family yolo, only ssd"),
        (yolo, {"family": "detr"}, "detr cannot read outputs"),
        (yolo, {"family": "ssd"}, "ssd cannot read outputs"),
        (yolo, {"input_size": "64"}, "cannot take 64×64"),
        (yolo, {"mean": "1,2"}, "--mean must be 1 or 3 numbers"),
        (yolo, {"labels": str(tmp_path / "gaps")}, "line 2 is empty"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            load(model, **settings)
