"""YOLOv10 and 26, and Ultralytics' exports with NMS inside: rows of (x1, y1, x2, y2, score, class)."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import Sample, Verdict, Verifiable, check_list, without_padding
from infer_node.models.families.yolo.grid import ULTRALYTICS, cell_counts, is_list
from infer_node.models.family import (
    Array,
    Rows,
    Signature,
    as_fractions,
    rows_from_corners,
)


class YoloEndToEnd(Verifiable):
    name = "yolo-end-to-end"
    convention = ULTRALYTICS
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        return model.only_output[1] == 6

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        """The same shape may be RT-DETR's, whose boxes are centres in fractions, or a raw head's with few classes."""
        ((rows, *_),) = sample().values()
        unit = check_list(rows[:, :4], rows[:, 4], rows[:, 5], model)
        cells = cell_counts(model)
        if (len(rows) in cells or len(rows) / 3 in cells) and not is_list(rows, model):
            return Verdict(unit, "it has a row for each cell")
        surely_yolo = unit == "pixels" and model.model_type == "yolo"
        if model.model_type == "rt_detr" or ("GridSample" in model.operations and not surely_yolo):
            return Verdict(unit, "it has the marks of a DETR")
        if unit is None and len(without_padding(rows[:, :4])) and model.model_type != "yolo":
            return Verdict(unit, "its boxes are fractions, which may be corners or centres")
        return Verdict(unit)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        return self.select(self.table(outputs, model), model, threshold)

    def table(self, outputs: Mapping[str, Array], model: Signature) -> Array:
        (table,) = outputs.values()
        return table

    def select(self, table: Array, model: Signature, threshold: float, added: int = 0) -> Rows:
        """The last `added` values of a row are passed on."""
        image, row = np.nonzero(table[:, :, 4] >= threshold)
        found = table[image, row]
        rows = rows_from_corners(image, found[:, 5], found[:, 4], as_fractions(found[:, :4], model))
        return np.hstack([rows, found[:, -added:]]) if added else rows
