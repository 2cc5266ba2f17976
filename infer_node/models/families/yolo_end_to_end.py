"""YOLOv10 and 26, and Ultralytics' exports with NMS inside: rows of (x1, y1, x2, y2, score, class)."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.yolo import ULTRALYTICS, cell_counts
from infer_node.models.family import (
    Array,
    Rows,
    Signature,
    as_fractions,
    rows_from_corners,
)


class YoloEndToEnd:
    name = "yolo-end-to-end"
    convention = ULTRALYTICS
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        """RT-DETR has the same output shape with another box format. Only RT-DETR has a GridSample operation."""
        rows, columns = model.only_output
        for_each_cell = rows in cell_counts(model) or rows / 3 in cell_counts(model)
        return columns == 6 and (rows == 300 or not for_each_cell) and "GridSample" not in model.operations

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        (table,) = outputs.values()
        image, row = np.nonzero(table[:, :, 4] >= threshold)
        found = table[image, row]
        return rows_from_corners(image, found[:, 5], found[:, 4], as_fractions(found[:, :4], model))
