"""Ultralytics' pose models: after a detector's values, (x, y) or (x, y, score) for each keypoint."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from infer_node.models.detections import Detections
from infer_node.models.families.verification import Misfit, Sample, Verdict, check_scores, unit_of, without_padding
from infer_node.models.families.yolo.end_to_end import YoloEndToEnd
from infer_node.models.families.yolo.grid import columns_by_cell
from infer_node.models.families.yolo.tasks import YoloTask
from infer_node.models.families.yolo.v8 import YoloV8
from infer_node.models.family import LARGEST_FRACTION, Array, Signature, as_fractions


class YoloV8Pose(YoloTask):
    name = "yolov8-pose"
    task = "pose"
    head: YoloV8 | YoloEndToEnd = YoloV8()
    nms_iou = head.nms_iou

    def recognises(self, model: Signature) -> bool:
        return model.task == self.task and columns_by_cell(model) > 6

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        if len(model.outputs) > 1:
            raise Misfit("a pose model has one output")
        rows = without_padding(self.table(sample(), model)[0])
        model = replace(model, keypoints=model.keypoints or self._infer_kpt_shape(rows))
        verdict, keypoints = self.verify_boxes(sample(), model), _by_keypoint(rows[:, -self.added(model) :], model)
        if len(rows) and unit_of(np.median(keypoints[..., :2].max(axis=2), axis=1)) != unit_of(rows[:, :4]):
            raise Misfit("its keypoints are not in the unit of its boxes")
        if keypoints[..., 2:].size:
            check_scores(keypoints[..., 2])
        return verdict._replace(keypoints=model.keypoints)

    def added(self, model: Signature) -> int:
        return prod(model.keypoints or (0,))

    def complete(self, found: Detections, added: Array, outputs: Mapping[str, Array], model: Signature) -> Detections:
        given = _by_keypoint(added, model)
        keypoints = np.ones((*given.shape[:2], 3))
        keypoints[..., :2] = as_fractions(given[..., :2], model)
        keypoints[..., 2 : given.shape[2]] = given[..., 2:]
        return replace(found, keypoints=keypoints)

    def _infer_kpt_shape(self, rows: Array) -> tuple[int, int]:
        """Works out `kpt_shape` with no metadata: from which columns hold pixels, or else from how many there are."""
        first = 6 if isinstance(self.head, YoloEndToEnd) else 5
        in_pixels = np.median(rows[:, first:], axis=0) > LARGEST_FRACTION if len(rows) else np.zeros(0, bool)
        if in_pixels.any():
            in_pixels = in_pixels[in_pixels.argmax() :]
            count = len(in_pixels)
            sizes = [size for size in (2, 3) if np.array_equal(in_pixels, np.arange(count) % size < 2)]
        else:
            count = 0 if len(rows) or first == 5 else rows.shape[1] - first
            sizes = [2, 3]
        shapes = [(count // size, size) for size in sizes if count > 0 and count % size == 0]
        if len(shapes) != 1:
            raise Misfit("its keypoints cannot be told from its other values, and no metadata gives its kpt_shape")
        return shapes[0]


class YoloEndToEndPose(YoloV8Pose):
    name = "yolo-end-to-end-pose"
    head = YoloEndToEnd()
    nms_iou = head.nms_iou

    def recognises(self, model: Signature) -> bool:
        columns = model.only_output[1]
        fits = columns == 6 + self.added(model) if model.keypoints else columns > 7 and not columns_by_cell(model)
        return model.task == self.task and fits


def _by_keypoint(added: Array, model: Signature) -> Array:
    assert model.keypoints, "the dry run has settled it"
    return added.reshape(len(added), *model.keypoints)
