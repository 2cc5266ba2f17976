"""YOLOv5, and v7 with its grid: three anchors a cell, each with a box in pixels, objectness and class scores."""

from collections.abc import Mapping

from infer_node.models.families.verification import Sample, Verdict, Verifiable
from infer_node.models.families.yolo.grid import (
    ULTRALYTICS,
    best_classes,
    by_cell,
    cell_counts,
    check_boxes,
    check_columns,
)
from infer_node.models.family import (
    Array,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
)


class YoloV5(Verifiable):
    name = "yolov5"
    convention = ULTRALYTICS
    nms_iou: float | None = 0.45

    def recognises(self, model: Signature) -> bool:
        rows, columns = model.only_output
        return rows / 3 in cell_counts(model) and columns > 5

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        rows = by_cell(sample(), model)[0]
        doubt = check_columns(rows, model, objectness=True)
        return Verdict(check_boxes(rows[:, :4], model), doubt)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        table = by_cell(outputs, model)
        image, row, class_id, score = best_classes(table, threshold)
        return rows_from_centres(image, class_id, score, as_fractions(table[image, row, :4], model))
