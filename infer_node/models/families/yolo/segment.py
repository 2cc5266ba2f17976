"""Ultralytics' segmentation models: after a detector's values, a coefficient for each of the mask prototypes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from infer_node.models.detections import Detections
from infer_node.models.families.verification import Misfit, Sample, Verdict
from infer_node.models.families.yolo.end_to_end import YoloEndToEnd
from infer_node.models.families.yolo.grid import columns_by_cell
from infer_node.models.families.yolo.tasks import YoloTask, table_alone
from infer_node.models.families.yolo.v8 import YoloV8
from infer_node.models.family import Array, Signature
from infer_node.models.masks import LazyMasks

_WHOLE_CANVAS = np.array([0.0, 0.0, 1.0, 1.0])


class YoloV8Segment(YoloTask):
    name = "yolov8-seg"
    task = "segment"
    head: YoloV8 | YoloEndToEnd = YoloV8()
    nms_iou = head.nms_iou

    def recognises(self, model: Signature) -> bool:
        return _has_prototypes(model) and columns_by_cell(table_alone(model)) > 4 + self.added(model)

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        if not _has_prototypes(model):
            raise Misfit("a segmentation model has two outputs: a table, and prototypes of [1, 32, rows, columns]")
        *_, rows, columns = model.outputs[_prototypes(model)]
        if abs(rows * model.width / model.height - columns) > 1:
            raise Misfit("its prototypes do not have the picture's shape, on their last two axes")
        verdict = self.verify_boxes(sample(), model)
        return verdict if model.task else verdict._replace(doubt="no metadata says that it is a segmentation model")

    def added(self, model: Signature) -> int:
        return model.outputs[_prototypes(model)][1]

    def complete(self, found: Detections, added: Array, outputs: Mapping[str, Array], model: Signature) -> Detections:
        return replace(found, masks=LazyMasks(added, outputs[_prototypes(model)], _WHOLE_CANVAS))


class YoloEndToEndSegment(YoloV8Segment):
    name = "yolo-end-to-end-seg"
    head = YoloEndToEnd()
    nms_iou = head.nms_iou

    def recognises(self, model: Signature) -> bool:
        return _has_prototypes(model) and table_alone(model).only_output[1] == 6 + self.added(model)


def _has_prototypes(model: Signature) -> bool:
    return sorted(map(len, model.outputs.values())) == [3, 4]


def _prototypes(model: Signature) -> str:
    return next(name for name, shape in model.outputs.items() if len(shape) == 4)
