import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from benchmarks import synthetic
from common.errors import UsageError
from infer_node.models.detr import Detr
from infer_node.models.loading import load_detector
from infer_node.settings import NodeSettings
from tests.support.media import data, save


def load(model):
    return load_detector(ov.Core(), NodeSettings(model=str(model)))


def test_ssd_rows_are_split_by_image_sorted_and_cut_at_the_end_marker(model):
    box = [0.0, 0.0, 0.5, 0.5]
    rows = [[0, 1, 0.5], [0, 2, 0.75], [0, 3, 0.25], [1, 4, 0.5], [2, 5, 1.0], [-1, 0, 0], [1, 6, 1.0]]
    output = np.float32([[[row + box for row in rows]]])
    assert load(model).detect([output], 2, 0.5) == [[[2, 0.75, *box], [1, 0.5, *box]], [[4, 0.5, *box]]]


def test_detr_never_reports_its_no_object_class():
    logits = np.log(np.float32([[[0.1, 0.1, 0.8], [0.1, 0.7, 0.2]]]))
    boxes = np.float32([[[0.1] * 4, [0.5, 0.5, 0.2, 0.4]]])
    assert Detr().decode([logits, boxes], 0.5) == pytest.approx(np.float32([[0, 1, 0.7, 0.4, 0.3, 0.6, 0.7]]))


@pytest.mark.parametrize(
    ("name", "labels"),
    [("person-detection-0200", ["person", "1"]), ("person-vehicle-bike-detection-2000", ["vehicle", "person"])],
)
def test_a_folder_of_a_catalogue_model_has_its_labels(name, labels):
    detector = load(data(f"models/{name}"))
    assert (detector.name, [detector.label(0), detector.label(1)]) == (name, labels)


def test_what_cannot_be_loaded_is_named_with_its_cause(tmp_path):
    image = ops.parameter([1, 3, 8, 8], np.float32)
    save(ov.Model([ops.relu(image)], [image]), tmp_path / "classifier.xml")
    save(synthetic.square_finder(), tmp_path / "orphan.xml").with_suffix(".bin").unlink()
    (tmp_path / "text.onnx").write_text("not a model")
    for model, complaint in [
        (tmp_path / "classifier.xml", "classifier.xml is no detector"),
        (tmp_path / "orphan.xml", r"orphan.bin, are missing"),
        (tmp_path / "text.onnx", "cannot read the model .*text.onnx"),
        (tmp_path, "several models"),
        ("vehicle-detection-200", "did you mean the name vehicle-detection-0200"),
    ]:
        with pytest.raises(UsageError, match=complaint):
            load(model)
