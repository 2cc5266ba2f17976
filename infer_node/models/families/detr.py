"""DETR: a fixed set of queries, each with a box and a softmax over the classes and "no object"."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    rows_from_centres,
)


class Detr:
    name = "detr"
    convention = Convention("RGB", mean=(123.675, 116.28, 103.53), scale=(58.395, 57.12, 57.375))
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        return {"logits", "pred_boxes"} <= model.outputs.keys() and model.model_type in ("", "detr", "yolos")

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        logits = outputs["logits"]
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        best = odds[..., :-1].max(axis=-1) / odds.sum(axis=-1)
        image, query = np.nonzero(best >= threshold)
        class_id = logits[image, query, :-1].argmax(axis=-1)
        return rows_from_centres(image, class_id, best[image, query], outputs["pred_boxes"][image, query])
