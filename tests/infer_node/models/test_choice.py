"""A model is read rightly, or refused with the reason."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from common.errors import UsageError
from infer_node.models.families import table as family_table
from infer_node.models.families.yolo.grid import grid
from infer_node.models.family import Convention
from testkit import synthetic
from tests.support import families
from tests.support.families import CELLS, HEIGHT, ONLY_OBJECTNESS, PIXELS, WIDTH, Finder, assert_finds_squares, load
from tests.support.media import data, save

NAMES = {0: "blue", 1: "green", 2: "red"}
GRID = grid(WIDTH, HEIGHT, (8, 16, 32))
CENTRES = np.hstack([(GRID[:, :2] + 0.5) * GRID[:, 2:], GRID[:, 2:], GRID[:, 2:]])  # each cell's own box
CORNERS = np.hstack([CENTRES[:, :2] - GRID[:, 2:] / 2, CENTRES[:, :2] + GRID[:, 2:] / 2])


def export(rows, columns, turned=False, others=0, names=None, **finder):
    """A model with one table, in which `columns` gives the square's row."""
    f = Finder(**finder)
    table = f.table(rows, *columns(f), others=np.float32(others))
    model = f.model(output0=ops.transpose(table, [0, 2, 1]) if turned else table)
    return families.stating(model, "framework", names=names) if names else model


def every_cell(boxes, *scores):
    """The other rows as a trained head has them: a box in each."""
    return np.hstack([boxes, np.tile(scores, (len(boxes), 1))])


def v8(*extras, unit=PIXELS, turned=True, **options):
    def columns(f):
        return [f.centres * unit, f.scores, *(f.sure * np.float32([extra]) for extra in extras)]

    return export(CELLS, columns, turned, **options)


def with_objectness(rows=CELLS, unit=PIXELS, **options):
    return export(rows, lambda f: [f.centres * unit, f.sure, f.scores], **options)


def final(unit=PIXELS, rows=300, **options):
    return export(rows, lambda f: [f.corners * unit, f.score, f.class_id], **options)


def redness(f):
    return ops.gather(f.scores, [2], 1)


def silent_in_the_dry_run(unit):
    """As with NMS inside: no row at all, unless the picture has one small object."""
    f = Finder()
    small = ops.convert(ops.less(ops.gather(f.centres, [2], 1), np.float32(0.2)), np.float32)
    return f.model(output0=f.table(300, f.corners * unit, f.score, f.class_id) * small)


def ssd_table(columns):
    f = Finder("BGR", scale=1)
    return f.model(output=ops.unsqueeze(f.table(10, f.sure - f.sure, *columns(f)), 1))


def named_lists(boxes):
    f = Finder()
    labels, scores = (ops.squeeze(f.table(100, column), 2) for column in (f.class_id, f.score))
    return f.model(boxes=f.table(100, boxes(f)), labels=labels, scores=scores)


def integers_out():
    f = Finder()
    return f.model(output0=ops.convert(f.table(300, f.corners * PIXELS, f.score, f.class_id), np.uint8))


ONE = np.float32([1])
WIDE = {"size": (320, 192)}  # 300 cells at strides 16 and 32
WIDE_PIXELS = np.float32([320, 192] * 2)
READ = {
    "v8 in fractions": (lambda: v8(unit=ONE), "yolov8"),
    "v8 in fractions, every cell": (lambda: v8(unit=ONE, others=every_cell(CENTRES / PIXELS, 0, 0, 0)), "yolov8"),
    "v8 transposed, with names": (lambda: v8(turned=False, names=NAMES), "yolov8"),
    "v8 transposed, in fractions": (lambda: v8(unit=ONE, turned=False, names=NAMES), "yolov8"),
    "v5 in fractions": (lambda: with_objectness(3 * CELLS, ONE), "yolov5"),
    "v6 with names": (lambda: with_objectness(others=ONLY_OBJECTNESS, names=NAMES), "yolov6"),
    "v6 transposed": (lambda: with_objectness(others=ONLY_OBJECTNESS, turned=True), "yolov6"),
    "v6 in fractions": (lambda: with_objectness(unit=ONE, others=every_cell(CENTRES / PIXELS, 1, 0, 0, 0)), "yolov6"),
    "yolox with names": (lambda: families.stating(families.yolox(), "framework", names=NAMES), "yolox"),
    "yolox decoded": (
        lambda: export(CELLS, lambda f: [f.centres * PIXELS, ops.exp(f.sure - ONE), f.scores], colour="BGR", scale=1),
        "yolox",
    ),
    "as many rows as cells": (lambda: final(WIDE_PIXELS, **WIDE), "yolo-end-to-end"),
    "a list in fractions, with names": (lambda: final(ONE, names=NAMES), "yolo-end-to-end"),
    "nothing in the dry run, then pixels": (lambda: silent_in_the_dry_run(PIXELS), "yolo-end-to-end"),
    "nothing in the dry run, then fractions": (lambda: silent_in_the_dry_run(ONE), "yolo-end-to-end"),
    "ssd in pixels": (lambda: ssd_table(lambda f: [f.class_id, f.score, f.corners * PIXELS]), "ssd"),
}
ONE_CLASS = {
    "v8 transposed": (lambda: export(CELLS, lambda f: [f.centres * PIXELS, redness(f)]), "yolov8"),
    "v5": (lambda: export(3 * CELLS, lambda f: [f.centres * PIXELS, redness(f), f.sure]), "yolov5"),
    "v6": (
        lambda: export(CELLS, lambda f: [f.centres * PIXELS, f.sure, redness(f)], others=ONLY_OBJECTNESS[:6]),
        "yolov6",
    ),
}
# Each model, what its refusal says, and the family that it is then read as.
AMBIGUOUS = {
    "v8 transposed": (lambda: v8(turned=False), "first score may be objectness or a class", "yolov8"),
    "v8 transposed, in fractions": (lambda: v8(unit=ONE, turned=False), "may be objectness", "yolov8"),
    "one anchor, with objectness": (with_objectness, "objectness is not always 1", "yolov5"),
    "a list in fractions": (lambda: final(ONE), "may be corners or centres", "yolo-end-to-end"),
    "rt-detr with no GridSample": (
        lambda: export(300, lambda f: [f.centres, f.score, f.class_id]),
        "no deformable attention",
        "rt-detr",
    ),
    "anyone's boxes, labels and scores": (
        lambda: named_lists(lambda f: f.corners * PIXELS),
        "may be rt-detr",
        "rt-detr",
    ),
}
UNREADABLE = {
    "mask coefficients": (lambda: v8(*np.linspace(-1, 1, 32)), "yolov8", "masks, keypoints or angles"),
    "keypoints": (lambda: v8(90, 60, 1), "yolov8", "masks, keypoints or angles"),
    "keypoints in fractions": (
        lambda: v8(0.5, unit=ONE, others=np.hstack([every_cell(CENTRES / PIXELS, 0, 0, 0), CENTRES[:, :1] / WIDTH])),
        "yolov8",
        "high in most cells",
    ),
    "an angle, with names": (lambda: v8(0.7, names=NAMES), "yolov8", "4 scores for 3 labels"),
    "v5 with landmarks": (
        lambda: export(3 * CELLS, lambda f: [f.centres * PIXELS, f.sure, f.corners * PIXELS, f.score]),
        "yolov5",
        "masks, keypoints or angles",
    ),
    "logits": (lambda: v8(others=[0, 0, 0, 0, -9, -9, -9]), "yolov8", "logits"),
    "corners in each cell": (lambda: v8(others=every_cell(CORNERS, 0, 0, 0)), "yolov8", "corners, not centres"),
    "v5 with no grid": (
        lambda: with_objectness(3 * CELLS, ONE, others=np.random.default_rng(0).random((3 * CELLS, 8))),
        "yolov5",
        "neither pixels nor fractions",
    ),
    "boxes of another size": (lambda: v8(unit=PIXELS * 5), "yolov8", "outside the picture"),
    "class before score": (
        lambda: export(300, lambda f: [f.corners * PIXELS, f.class_id * np.float32([0]) + ONE, f.score]),
        "yolo-end-to-end",
        "not be whole numbers",
    ),
    "class and score first": (
        lambda: export(300, lambda f: [f.class_id, f.score, f.corners * PIXELS]),
        "yolo-end-to-end",
        "scores would reach",
    ),
    "ssd's shape, box first": (
        lambda: ssd_table(lambda f: [f.corners * PIXELS, f.class_id, f.score]),
        "ssd",
        "Against ssd",
    ),
    "quantized outputs": (integers_out, "yolo-end-to-end", "only integers"),
}


def cases(table):
    return [pytest.param(*case, id=name) for name, case in table.items()]


@pytest.fixture
def saved(tmp_path):
    return lambda model: save(model, tmp_path / "model.xml")


@pytest.mark.parametrize(("build", "family", "told"), families.MODELS)
def test_a_family_is_recognised_batched_and_read(saved, build, family, told):
    detector = load(saved(build()), 3, family=family if told else None)
    assert (detector.family.name, detector.fixed_batch) == (family, None)
    assert_finds_squares(detector, 3)


@pytest.mark.parametrize(("build", "family"), cases(READ))
def test_an_unusual_export_is_read(saved, build, family):
    detector = load(saved(build()))
    assert detector.family.name == family
    assert_finds_squares(detector)


@pytest.mark.parametrize(("build", "family"), cases(ONE_CLASS))
def test_a_model_of_one_class_is_read(saved, build, family):
    detector = load(saved(build()))
    assert detector.family.name == family
    assert_finds_squares(detector, class_id=0)


@pytest.mark.parametrize(("build", "doubt", "family"), cases(AMBIGUOUS))
def test_an_ambiguous_export_waits_for_its_family(saved, build, doubt, family):
    path = saved(build())
    with pytest.raises(UsageError, match="with --family") as refusal:
        load(path)
    assert doubt in str(refusal.value)
    assert_finds_squares(load(path, family=family))


@pytest.mark.parametrize(("build", "family", "reason"), cases(UNREADABLE))
def test_what_no_family_reads_is_refused_even_when_told(saved, build, family, reason):
    path = saved(build())
    for told in (None, family):
        with pytest.raises(UsageError, match=reason if told else f"{reason}|--family"):
            load(path, family=told)


@pytest.mark.parametrize(
    ("build", "told", "reason"),
    [
        (lambda: with_objectness(others=ONLY_OBJECTNESS, scale=1), "yolox", "objectness is always 1"),
        (families.yolov6, "yolov8", "high in most cells"),
        (families.yolov5, "yolov8", "three anchors"),
        (families.yolo_end_to_end, "rt-detr", "not fractions"),
    ],
)
def test_a_wrong_family_is_refused(saved, build, told, reason):
    with pytest.raises(UsageError, match=reason):
        load(saved(build()), family=told)


def test_as_many_columns_as_another_grid_has_cells(saved):
    """At 64×64, three strides give 84 cells, and four give 85."""
    f = Finder(size=(64, 64))
    unused = ops.tile(f.sure - f.sure, [1, 77])
    rows = f.table(84, f.centres * np.float32([64]), f.sure, f.scores, unused, others=np.float32(np.arange(85) == 4))
    detector = load(saved(f.model(outputs=rows)))
    (found,) = families.detect(detector, [synthetic.picture(3, 10)])
    assert detector.family.name == "yolov6"
    assert found.boxes[0] == pytest.approx(synthetic.square_at(3, 10), abs=6)


def test_a_labels_file_may_name_only_some_classes_unless_the_rest_looks_like_an_angle(saved, tmp_path):
    path, labels = saved(v8(0.7)), tmp_path / "labels.txt"
    labels.write_text("blue\ngreen\nred\n")
    with pytest.raises(UsageError, match=r"--family.* 4 scores for 3 labels"):
        load(path)
    labels.write_text("blue\n")
    assert load(path).family.name == "yolov8"


def test_real_keypoints_are_refused_with_no_metadata(saved):
    pose = ov.Core().read_model(data("models/AGPL-yolov8n-pose-int8/yolov8n-pose.xml"))
    with pytest.raises(UsageError, match="keypoints"):
        load(saved(ov.Model(pose.get_results(), pose.get_parameters())))


def test_a_plug_in_keeps_its_models_and_gets_no_dry_run(saved, monkeypatch, caplog):
    class Own:
        name, nms_iou = "own", None
        convention = Convention("RGB", scale=(2, 2, 2))

        def recognises(self, model):
            return "bboxes" in model.outputs

        def verify(self):
            raise AssertionError

        def decode(self, outputs, model, threshold):
            return np.empty((0, 7))

    monkeypatch.setattr(family_table, "_plug_ins", lambda: {"own": Own})
    detector = load(saved(families.taking(np.float32, families.rt_detr_geti())))
    assert (detector.family.name, detector.convention.scale) == ("own", (2, 2, 2))
    assert "may also be rt-detr" in caplog.text
