"""Meituan's YOLOv6: YOLOv5's columns with one anchor a cell, and an objectness that is always 1."""

from infer_node.models.families.verification import Sample, Verdict, are_many
from infer_node.models.families.yolo.grid import by_cell, columns_by_cell, objectness_is_one
from infer_node.models.families.yolo.v5 import YoloV5
from infer_node.models.family import Signature


class YoloV6(YoloV5):
    name = "yolov6"
    nms_iou: float | None = 0.65

    def recognises(self, model: Signature) -> bool:
        return columns_by_cell(model) > 5

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        verdict, rows = super().verify(sample, model), by_cell(sample(), model)[0]
        if not objectness_is_one(rows):
            return verdict._replace(doubt="its objectness is not always 1")
        if verdict.box_unit is None and not are_many(rows[:, :4]):
            return verdict._replace(doubt="its boxes may be fractions or offsets from their cells")
        return verdict
