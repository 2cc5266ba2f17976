"""Pose and segmentation heads give keypoints and masks, or are refused."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from pycocotools import mask as rle

from common.errors import UsageError
from common.geometry import Canvas, Rect
from infer_node.models.detections import Detections
from infer_node.models.files.metadata import write_metadata
from infer_node.models.filter import Filter
from infer_node.models.masks import LazyMasks, Mask
from infer_node.publish.results import wire_form
from testkit import synthetic
from tests.support import families
from tests.support.families import CELLS, PIXELS, Finder, load
from tests.support.media import data, save

NAMES = {0: "blue", 1: "green", 2: "red"}


def table(f, classic, *added, unit=PIXELS):
    if classic:
        return ops.transpose(f.table(CELLS, f.centres * unit, f.scores, *added, at=[7, 8]), [0, 2, 1])
    return f.table(300, f.corners * unit, f.score, f.class_id, *added)


def pose(classic, values=3, unit=PIXELS, keypoint_unit=None):
    """The keypoints are the square's top left and bottom right corners, with scores of a quarter and a half."""
    f = Finder()
    points = ops.split(f.corners * (unit if keypoint_unit is None else keypoint_unit), 1, 2).outputs()
    added = [points[0], f.sure * np.float32([0.25]), points[1], f.sure * np.float32([0.5])]
    return f.model(output0=table(f, classic, *(added if values == 3 else points), unit=unit))


def segment(classic, axes=(0, 1, 2, 3)):
    """The prototypes are the picture's colours, and a constant. The mask is where it is much more red than green."""
    f = Finder()
    colours = ops.avg_pool(f.inputs[0], [4, 4], [0, 0], [0, 0], [4, 4], True)
    prototypes = ops.concat([colours, ops.gather(colours, [0], 1) * np.float32([0]) + np.float32([1])], 1)
    coefficients = f.sure * np.float32([[1, -1, 0, -0.3]])
    return f.model(input=ops.transpose(prototypes, list(axes)), output0=table(f, classic, coefficients))


def stating(model, task, **facts):
    return families.stating(model, "framework", names=NAMES, task=task, **facts)


@pytest.fixture
def saved(tmp_path):
    return lambda model: save(model, tmp_path / "model.xml")


def found_squares(detector):
    pictures = [synthetic.picture(index, 7 * index) for index in range(3)]
    for index, found in enumerate(families.detect(detector, pictures)):
        (item,) = wire_form(found, detector.label)
        assert item["class_id"] == synthetic.RED
        assert item["box"] == pytest.approx(synthetic.square_at(index, 7 * index), abs=2.5)
        yield item


@pytest.mark.parametrize(
    ("classic", "values", "unit", "told"),
    [
        (True, 3, PIXELS, False),
        (True, 2, np.float32([1]), False),
        (False, 3, PIXELS, False),
        (True, 2, PIXELS, True),
        (False, 3, PIXELS, True),
    ],
)
def test_keypoints_are_recognised_or_told_and_batched(saved, classic, values, unit, told):
    model, family = pose(classic, values, unit), "yolov8-pose" if classic else "yolo-end-to-end-pose"
    path = saved(model if told else stating(model, "pose", kpt_shape=[2, values]))
    detector = load(path, 3, family=family if told else None)
    assert (detector.family.name, detector.fixed_batch, detector.has_masks) == (family, None, False)
    for item in found_squares(detector):
        scores = (0.25, 0.5) if values == 3 else (1, 1)
        expected = [[*item["box"][:2], scores[0]], [*item["box"][2:], scores[1]]]
        np.testing.assert_allclose(item["keypoints"], expected, atol=0.02)
        assert "mask" not in item


@pytest.mark.parametrize(("classic", "told"), [(True, False), (False, False), (True, True)])
def test_masks_are_recognised_or_told_and_batched(saved, classic, told):
    model, family = segment(classic), "yolov8-seg" if classic else "yolo-end-to-end-seg"
    detector = load(saved(model if told else stating(model, "segment")), 3, family=family if told else None)
    assert (detector.family.name, detector.fixed_batch, detector.has_masks) == (family, None, True)
    for item in found_squares(detector):
        (height, width), counts = item["mask"]["size"], item["mask"]["counts"]
        assert 0.85 * height * width < sum(counts[1::2]) <= sum(counts) == height * width
        assert "keypoints" not in item


REFUSED = {
    "masks with no metadata": (lambda: segment(True), None, "may be yolov8-seg.*--family"),
    "keypoints with no metadata": (lambda: pose(False), None, "yolo-end-to-end-pose.*--family"),
    "rotated boxes": (lambda: stating(families.yolov8(), "obb"), "yolov8", "rotated boxes"),
    "a classifier": (lambda: stating(families.yolov8(), "classify"), None, "--secondary"),
    "pose as a detector": (lambda: stating(pose(False), "pose"), "yolo-end-to-end", "its task is pose"),
    "a detector as pose": (families.yolov8, "yolov8-pose", "kpt_shape"),
    "masks as pose": (lambda: segment(True), "yolov8-pose", "one output"),
    "pose as masks": (lambda: pose(True), "yolov8-seg", "two outputs"),
    "the other head": (lambda: pose(False), "yolov8-pose", "it is no yolov8"),
    "four values": (lambda: stating(pose(True), "pose", kpt_shape=[2, 4]), None, "2 or 3"),
    "too few keypoints": (lambda: stating(pose(True), "pose", kpt_shape=[1, 3]), None, "cannot be read"),
    "the shape turned": (lambda: stating(pose(True, 2), "pose", kpt_shape=[1, 3]), None, "cannot be read"),
    "keypoints in another unit": (
        lambda: stating(pose(True, keypoint_unit=np.float32([1])), "pose", kpt_shape=[2, 3]),
        None,
        "not in the unit of its boxes",
    ),
    "prototypes last": (lambda: segment(True, (0, 2, 3, 1)), "yolov8-seg", "the picture's shape"),
}


@pytest.mark.parametrize(("build", "told", "reason"), REFUSED.values(), ids=REFUSED)
def test_what_might_be_misread_is_refused(saved, build, told, reason):
    with pytest.raises(UsageError, match=reason):
        load(saved(build()), family=told)


def test_what_quantize_stores_keeps_the_keypoints(saved):
    original = load(saved(stating(pose(True, unit=np.float32([1])), "pose", kpt_shape=[2, 3])))
    bare = pose(True, unit=np.float32([1]))
    write_metadata(bare, original.family.name, original.convention, original.labels, original.signature.keypoints)
    assert load(saved(bare)).signature.keypoints == (2, 3)


def test_real_keypoints_are_counted_with_no_metadata(saved):
    real = ov.Core().read_model(data("models/AGPL-yolov8n-pose-int8/yolov8n-pose.xml"))
    path = saved(ov.Model(real.get_results(), real.get_parameters()))
    assert load(path, family="yolov8-pose").signature.keypoints == (17, 3)


def test_a_nan_in_the_prototypes_is_no_empty_mask(saved):
    detector = load(saved(stating(segment(False), "segment")))
    prototypes, rows = (np.zeros((2, *shape[1:]), np.float32) for shape in detector.signature.outputs.values())
    prototypes[1, 0, 0, 0] = np.nan
    found = detector.detect([prototypes, rows, np.zeros(2)], [Filter()] * 2)
    assert [each is None for each in found] == [False, True]


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_mask_is_cocos_run_length_encoding(share):
    bitmap = np.random.default_rng(0).random((5, 7)) < share
    mask = Mask.of(bitmap)
    theirs = rle.frPyObjects({"size": [mask.height, mask.width], "counts": mask.counts}, 5, 7)
    assert theirs == rle.encode(np.asfortranarray(bitmap, np.uint8))
    assert np.array_equal(mask.bitmap(), bitmap)


def test_masks_and_keypoints_follow_their_objects_to_the_source():
    """The canvas is 160×160, and rows 40 to 120 show 1600×800 pixels of the frame, from (100, 200)."""
    ys, xs = np.mgrid[2:160:4, 2:160:4].astype(np.float32)
    prototypes = np.stack([xs, ys, np.ones_like(xs)])
    rows = [  # score, box on the canvas, coefficients
        (0.9, (20, 20, 100, 80), (-1, 0, 40)),  # left of x = 40, and clipped at the top
        (0.8, (21, 20, 100, 80), (0, 0, 1)),  # suppressed
        (0.7, (0, 0, 10, 10), (0, 0, 1)),  # in the padding
        (0.6, (150, 110, 160, 120), (0, 0, 1)),  # ignored
        (0.5, (100, 60, 110, 68), (0, 1, -66)),  # below y = 66
    ]
    scores, boxes, coefficients = (np.array(column, float) for column in zip(*rows, strict=True))
    keypoints = np.column_stack([boxes[:, :2] / 160, scores])[:, None]
    masks = LazyMasks(coefficients, prototypes, np.array([0.0, 0, 1, 1]))
    found = Filter().apply(Detections(boxes / 160, scores, np.zeros(5, int), keypoints, masks), 0.5)
    placed = found.to_source(Canvas(160, 160), Rect(0, 40, 160, 80), Rect(100, 200, 1600, 800))
    final = placed.outside([((0.8, 0.8), (1, 0.8), (1, 1), (0.8, 1))], 1700, 1100).with_masks()
    prototypes[:] = 0
    assert final.boxes.tolist() == [[300, 200, 1100, 600], [1100, 400, 1200, 480]]
    assert final.keypoints.tolist() == [[[300, 200, 0.9]], [[1100, 400, 0.5]]]
    assert list(final.masks) == [Mask(80, 160, [0, 80 * 40, 80 * 120]), Mask(16, 20, [12, 4] * 20)]


@pytest.mark.parametrize(("box", "size"), [((0, 0, 4000, 3000), (256, 256)), ((9, 9, 9.3, 9.2), (1, 1))])
def test_a_masks_sides_are_bounded(box, size):
    lazy = LazyMasks(np.ones((1, 1)), np.ones((1, 160, 160), np.float32), np.array([0.0, 0, 4000, 3000]))
    assert list(lazy.compute(np.array([box], float))) == [Mask(*size, [0, size[0] * size[1]])]
