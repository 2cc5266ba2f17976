"""YOLOX: for each cell, a box relative to it, objectness and class scores."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.yolo import best_classes, cell_counts, grid
from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
)


class YoloX:
    name = "yolox"
    convention = Convention("BGR", fit="letterbox", padding=114, anchor="top-left")
    nms_iou: float | None = 0.65

    def recognises(self, model: Signature) -> bool:
        rows, columns = model.only_output
        return rows in cell_counts(model) and columns > 5 and model.model_type != "yolo"

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        (table,) = outputs.values()
        image, row, class_id, score = best_classes(table, threshold)
        boxes = table[image, row, :4]
        if "Exp" not in model.operations:  # else it was exported with decode_in_inference
            cells = grid(model.width, model.height, cell_counts(model)[table.shape[1]])[row]
            boxes = np.hstack([boxes[:, :2] + cells[:, :2], np.exp(boxes[:, 2:])]) * cells[:, 2:]
        return rows_from_centres(image, class_id, score, as_fractions(boxes, model))
