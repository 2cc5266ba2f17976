"""Ultralytics' YOLOv8 and 11, and other models with that head: for each cell, a box in pixels and class scores."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import Misfit, Sample, Verdict, Verifiable
from infer_node.models.families.yolo.grid import (
    COCO_CLASSES,
    ULTRALYTICS,
    by_cell,
    cell_counts,
    check_boxes,
    check_columns,
    columns_by_cell,
)
from infer_node.models.family import (
    Array,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
)

_BACKGROUND = 0.25  # most cells of any picture score less for every class


class YoloV8(Verifiable):
    name = "yolov8"
    convention = ULTRALYTICS
    nms_iou: float | None = 0.7

    def recognises(self, model: Signature) -> bool:
        return columns_by_cell(model) > 4

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        """The other YOLOs differ only in that their first score is objectness."""
        rows = by_cell(sample(), model)[0]
        scores, doubt = rows[:, 4:], check_columns(rows, model, objectness=False)
        unit, classes = check_boxes(rows[:, :4], model), scores.shape[1]
        counted = classes == model.classes  # a user's file may count a background, or start at 1
        if counted and model.all_named:
            return Verdict(unit, doubt)
        if (np.median(scores, axis=0) > _BACKGROUND).any():
            raise Misfit("one of its scores is high in most cells, as objectness, keypoints and angles are")
        if len(rows) / 3 in cell_counts(model) and len(rows) not in cell_counts(model):
            raise Misfit("it has three anchors a cell")
        transposed = len(rows) != model.only_output[1] and model.model_type != "yolo"
        like_yolox = "Exp" in model.operations and "Softmax" not in model.operations
        one_too_many = classes == COCO_CLASSES + 1 and (transposed or not counted)
        if one_too_many or (classes > 1 and (like_yolox or (transposed and not counted))):
            return Verdict(unit, doubt or "its first score may be objectness or a class")
        return Verdict(unit, doubt)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        return self.select(self.table(outputs, model), model, threshold)

    def table(self, outputs: Mapping[str, Array], model: Signature) -> Array:
        return by_cell(outputs, model)

    def select(self, table: Array, model: Signature, threshold: float, added: int = 0) -> Rows:
        """The last `added` values of a cell are no scores, and are passed on."""
        end = table.shape[2] - added
        image, cell = np.nonzero(table[:, :, 4:end].max(axis=2) >= threshold)
        found = table[image, cell]
        scores = found[:, 4:end]
        rows = rows_from_centres(image, scores.argmax(axis=1), scores.max(axis=1), as_fractions(found[:, :4], model))
        return np.hstack([rows, found[:, end:]]) if added else rows
