"""A model gets the colours and the range of pixels that it was trained on."""

import numpy as np
import onnx
import openvino.opset13 as ops
import pytest
from openvino.preprocess import PrePostProcessor

from common.errors import UsageError
from testkit import synthetic
from tests.support import families
from tests.support.families import assert_finds_squares, boxes_labels, load, stating, taking, yolov8
from tests.support.media import save

OTX = {"model_type": "ssd", "otx_version": "2.6.0"}
GETI = {"model_type": "ssd", "getitune_version": "3.0"}
ULTRALYTICS = {"model_type": "YOLO", "reverse_input_channels": "YES", "scale_values": "255"}


@pytest.mark.parametrize(
    ("trained_on", "info"),
    [
        ("RGB", OTX | {"reverse_input_channels": False}),
        ("BGR", OTX | {"reverse_input_channels": True}),
        ("BGR", GETI | {"reverse_input_channels": True}),
        ("RGB", OTX | {"reverse_input_channels": True, "embedded_processing": True}),
        ("RGB", {"model_type": "ssd", "task_type": "detection"}),
        ("RGB", {"model_type": "ssd", "reverse_input_channels": False}),
        ("BGR", {"model_type": "ssd", "embedded_processing": True}),
        ("BGR", {"model_type": "ssd", "confidence_threshold": 0.5}),
        ("RGB", {"reverse_input_channels": True}),
        ("BGR", {"reverse_input_channels": False}),
    ],
)
def test_reverse_input_channels_is_relative_to_what_its_writer_feeds(tmp_path, trained_on, info):
    assert_finds_squares(load(save(stating(boxes_labels(trained_on), **info), tmp_path / "model.xml")))


@pytest.mark.parametrize(
    "build",
    [
        pytest.param(lambda: taking(np.uint8, yolov8()), id="uint8"),
        pytest.param(lambda: stating(taking(np.uint8, yolov8()), **ULTRALYTICS), id="uint8, stale metadata"),
        pytest.param(lambda: taking(np.int32, yolov8()), id="int32"),
        pytest.param(lambda: taking(np.float32, yolov8()), id="a graph that divides by 255"),
        pytest.param(lambda: stating(yolov8(), **GETI | ULTRALYTICS), id="Geti's YOLO"),
        pytest.param(
            lambda: stating(boxes_labels("RGB", 51, 102), **OTX, mean_values="51 51 51", scale_values="102 102 102"),
            id="OTX's mean",
        ),
        pytest.param(
            lambda: stating(
                boxes_labels("RGB", 51, 102), **GETI, intensity_mode="scale_to_unit", mean_values=0.2, scale_values=0.4
            ),
            id="Geti's mean, of 0 to 1",
        ),
    ],
)
def test_pixels_are_scaled_once(tmp_path, build):
    assert_finds_squares(load(save(build(), tmp_path / "model.xml"), 2), 2)


@pytest.mark.parametrize(
    "reverse", [lambda x: ops.gather(x, [2, 1, 0], 1), lambda x: ops.slice(x, [-1], [-4], [-1], [1])]
)
def test_a_graph_that_reverses_and_scales_its_pixels_gets_plain_bgr(tmp_path, reverse):
    steps = PrePostProcessor(yolov8())
    steps.input().preprocess().custom(lambda image: (reverse(image) / np.float32([255])).output(0))
    assert_finds_squares(load(save(steps.build(), tmp_path / "model.xml")))


def test_a_label_too_many_never_makes_objectness_a_class(tmp_path):
    (labels := tmp_path / "names.txt").write_text("\n".join(["background", *map(str, range(80))]))
    f = families.Finder()
    scores = ops.concat([f.scores, np.zeros((1, 77), np.float32)], 1)
    table = f.table(families.CELLS, f.centres * families.PIXELS, f.sure, scores)
    table = ops.maximum(table, np.eye(85, dtype=np.float32)[4])
    with pytest.raises(UsageError, match="81 labels for 80 classes"):
        load(save(f.model(output=table), tmp_path / "model.xml"), labels=str(labels))


def test_what_model_optimizer_built_in_is_not_done_again(tmp_path):
    f = families.Finder("BGR", scale=1)
    model = f.model(output0=f.table(3 * families.CELLS, f.centres * families.PIXELS, f.sure, f.scores))
    stating(model, "conversion_parameters", scale_values="images[255.0]", reverse_input_channels=True)
    assert_finds_squares(load(save(model, tmp_path / "model.xml")))


def test_pixels_that_an_input_cannot_hold_are_refused(tmp_path):
    signed = save(taking(np.int8, yolov8(), mean=128), tmp_path / "signed.xml")
    with pytest.raises(UsageError, match=r"takes int8, .* --mean 128"):
        load(signed)
    assert_finds_squares(load(signed, mean="128"))
    with pytest.raises(UsageError, match="takes uint8, and would get pixels of 0 to 1"):
        load(save(taking(np.uint8, yolov8()), tmp_path / "bytes.xml"), scale="255")
    with pytest.raises(UsageError, match="'percentile': give --mean and --scale"):
        load(save(stating(boxes_labels(), **GETI, intensity_mode="percentile"), tmp_path / "thermal.xml"))


def test_the_rest_of_getis_metadata_is_followed(tmp_path):
    info = {"labels": "otx_empty_lbl cap bolt", "resize_type": "fit_to_window", "pad_value": 7}
    model = stating(boxes_labels(), **OTX, **info, nms_execute=True, iou_threshold=0.6)
    detector = load(save(model, tmp_path / "geti.xml"))
    assert "letterboxed (top-left, grey 7)" in str(detector)
    assert (detector.labels, detector.nms_iou) == ({0: "cap", 1: "bolt"}, 0.6)


def test_getis_onnx_has_the_same_metadata(tmp_path):
    """Its one object scores the mean of the input's first channel."""
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    geti (float[1, 3, 32, 32] image) => (float[1, 1, 5] boxes, int64[1, 1] labels)
    <int64[1] first = {0}, int64[3] shape = {1, 1, 1}, float[1, 1, 4] box = {0, 0, 9, 9}, int64[1, 1] class_0 = {0}> {
        channel = Gather<axis=1>(image, first)
        mean = ReduceMean(channel)
        score = Reshape(mean, shape)
        boxes = Concat<axis=2>(box, score)
        labels = Identity(class_0)
    }""")
    info = OTX | {"labels": "cap", "scale_values": "255 255 255", "reverse_input_channels": "False"}
    onnx.helper.set_model_props(model, {f"model_info {key}": value for key, value in info.items()})
    onnx.save(model, path := tmp_path / "model.onnx")
    detector, red = load(path), np.full_like(synthetic.picture(0, 0), (204, 0, 0))
    (found,) = families.detect(detector, [red])
    assert (detector.label(found.class_ids[0]), found.scores[0]) == ("cap", pytest.approx(0.8, abs=0.02))
