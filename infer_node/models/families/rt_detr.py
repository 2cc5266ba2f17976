"""RT-DETR and D-FINE: each query has an independent score for each class. Three exporters have three layouts."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    as_fractions,
    rows_from_centres,
    rows_from_corners,
)

_HUGGING_FACE_TYPES = ("", "rt_detr", "rt_detr_v2", "d_fine")


class RtDetr:
    name = "rt-detr"
    convention = Convention("RGB", scale=(255.0, 255.0, 255.0))
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        if {"logits", "pred_boxes"} <= model.outputs.keys():
            return model.model_type in _HUGGING_FACE_TYPES
        deformable = "GridSample" in model.operations  # deformable attention, which no YOLO head has
        if {"labels", "boxes", "scores"} <= model.outputs.keys():
            return deformable
        return deformable and 0 < model.only_output[0] <= 1000 and model.only_output[1] > 4

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        if "logits" in outputs:  # Hugging Face's
            scores = 0.5 + 0.5 * np.tanh(outputs["logits"] / 2)  # a sigmoid that cannot overflow
            image, query, class_id = np.nonzero(scores >= threshold)
            boxes = outputs["pred_boxes"][image, query]
            return rows_from_centres(image, class_id, scores[image, query, class_id], boxes)
        if "scores" in outputs:  # the original authors' export, in pixels
            at = np.nonzero(outputs["scores"] >= threshold)
            corners = as_fractions(outputs["boxes"][at], model)
            return rows_from_corners(at[0], outputs["labels"][at], outputs["scores"][at], corners)
        (table,) = outputs.values()  # Ultralytics': a box, then (score, class) or, in older releases, all the scores
        has_ids = table.shape[2] == 6 and bool(np.all(table[:, :, 5] % 1 == 0))  # a score would not be an integer
        scores = table[:, :, 4:5] if has_ids else table[:, :, 4:]
        image, query = np.nonzero(scores.max(axis=-1) >= threshold)
        class_id = table[image, query, 5] if has_ids else scores[image, query].argmax(axis=-1)
        return rows_from_centres(image, class_id, scores[image, query].max(axis=-1), table[image, query, :4])
