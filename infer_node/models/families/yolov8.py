"""Ultralytics' YOLOv8 and 11, and other models with that head: for each cell, a box in pixels and class scores."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.yolo import ULTRALYTICS, cell_counts
from infer_node.models.family import (
    Array,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
)


class YoloV8:
    name = "yolov8"
    convention = ULTRALYTICS
    nms_iou: float | None = 0.7

    def recognises(self, model: Signature) -> bool:
        """Cells are usually the last axis. A transposed output looks like YOLOX's, but YOLOX has no Softmax."""
        first, last = model.only_output
        cells = cell_counts(model)
        hinted = model.model_type == "yolo" or "Softmax" in model.operations
        return (last in cells and first > 4) or (first in cells and last > 4 and hinted)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        (table,) = outputs.values()
        if table.shape[2] not in cell_counts(model) and table.shape[1] > table.shape[2]:
            table = table.swapaxes(1, 2)
        image, cell = np.nonzero(table[:, 4:].max(axis=1) >= threshold)
        found = table[image, :, cell]
        scores = found[:, 4:]
        return rows_from_centres(image, scores.argmax(axis=1), scores.max(axis=1), as_fractions(found[:, :4], model))
