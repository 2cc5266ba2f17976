"""YOLOX: for each cell, a box relative to it, objectness and class scores."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import (
    Misfit,
    Sample,
    Verdict,
    Verifiable,
    are_fractions,
    are_many,
    without_padding,
)
from infer_node.models.families.yolo.grid import (
    COCO_CLASSES,
    best_classes,
    by_cell,
    cell_counts,
    check_boxes,
    check_columns,
    columns_by_cell,
    grid,
    objectness_is_one,
)
from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
)

_LARGEST_LOG_SIZE = 8  # 3,000 cells


class YoloX(Verifiable):
    name = "yolox"
    convention = Convention("BGR", fit="letterbox", padding=114, anchor="top-left")
    nms_iou: float | None = 0.65

    def recognises(self, model: Signature) -> bool:
        return columns_by_cell(model) > 5

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        """With decode_in_inference, the graph turns its boxes into pixels, and has an Exp for that."""
        rows = by_cell(sample(), model)[0]
        boxes, doubt = rows[:, :4], check_columns(rows, model, objectness=True)
        sizes, has_exp, fractions = boxes[:, 2:], "Exp" in model.operations, are_fractions(boxes)
        counted = rows.shape[1] - 5 == (model.classes or COCO_CLASSES)
        if len(rows) != model.only_output[0] and not counted:
            doubt = doubt or "its output is transposed"
        if sizes.max() > _LARGEST_LOG_SIZE or (has_exp and sizes.min() >= 0) or (fractions and are_many(boxes)):
            if objectness_is_one(rows):
                raise Misfit("its objectness is always 1, as YOLOv6's is")
            if not has_exp or "Softmax" in model.operations:
                doubt = doubt or "its boxes are decoded, and not in YOLOX's way"
            return Verdict(check_boxes(boxes, model), doubt)
        if (fractions or not len(without_padding(boxes))) and (objectness_is_one(rows) or not counted):
            doubt = doubt or "its boxes may be fractions or offsets from their cells"
        return Verdict("cells", doubt)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        table = by_cell(outputs, model)
        image, row, class_id, score = best_classes(table, threshold)
        boxes = table[image, row, :4]
        if model.box_unit == "cells":
            cells = grid(model.width, model.height, cell_counts(model)[table.shape[1]])[row]
            boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
        return rows_from_centres(image, class_id, score, as_fractions(boxes, model))
