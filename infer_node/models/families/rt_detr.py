"""RT-DETR and D-FINE: each query has an independent score for each class. Each exporter has its own layout."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import (
    Misfit,
    Sample,
    Verdict,
    Verifiable,
    check_centres,
    check_classes,
    check_list,
    check_scores,
    unit_of,
)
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
_BOXES = ("boxes", "bboxes")


class RtDetr(Verifiable):
    name = "rt-detr"
    convention = Convention("RGB", scale=(255.0, 255.0, 255.0))
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        if {"logits", "pred_boxes"} <= model.outputs.keys():
            return model.model_type in _HUGGING_FACE_TYPES
        if {"labels", "scores"} <= model.outputs.keys():
            return any(model.outputs.get(name, ())[2:] == (4,) for name in _BOXES)
        queries, columns = model.only_output
        return 0 < queries <= 1000 and (columns == 6 or (columns > 4 and _is_rt_detr(model)))

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        if "logits" in model.outputs:
            return Verdict("fractions")
        doubt = "" if _is_rt_detr(model) else "it has no deformable attention"
        outputs = sample()
        if "scores" in outputs:
            boxes = _corners(outputs).reshape(-1, 4)
            unit = check_list(boxes, outputs["scores"].ravel(), outputs["labels"].ravel(), model)
            return Verdict(unit, "" if model.model_type == "ssd" else doubt)  # Geti's type for every detector
        (table,) = outputs.values()
        if unit_of(table[0, :, :4]) == "pixels":
            raise Misfit("its boxes are not fractions")
        check_centres(table[0, :, :4])
        if _has_ids(table):
            check_scores(table[:, :, 4])
            return Verdict("fractions", doubt)
        check_scores(table[:, :, 4:])
        return Verdict("fractions", check_classes(table.shape[2] - 4, model) or doubt)

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        if "logits" in outputs:  # Hugging Face's
            scores = 0.5 + 0.5 * np.tanh(outputs["logits"] / 2)  # a sigmoid that cannot overflow
            image, query, class_id = np.nonzero(scores >= threshold)
            boxes = outputs["pred_boxes"][image, query]
            return rows_from_centres(image, class_id, scores[image, query, class_id], boxes)
        if "scores" in outputs:  # the original authors' export, and Geti's
            at = np.nonzero(outputs["scores"] >= threshold)
            corners = as_fractions(_corners(outputs)[at], model)
            return rows_from_corners(at[0], outputs["labels"][at], outputs["scores"][at], corners)
        (table,) = outputs.values()  # Ultralytics': a box, then (score, class) or, in older releases, all the scores
        has_ids = _has_ids(table)
        scores = table[:, :, 4:5] if has_ids else table[:, :, 4:]
        image, query = np.nonzero(scores.max(axis=-1) >= threshold)
        class_id = table[image, query, 5] if has_ids else scores[image, query].argmax(axis=-1)
        return rows_from_centres(image, class_id, scores[image, query].max(axis=-1), table[image, query, :4])


def _is_rt_detr(model: Signature) -> bool:
    return model.model_type == "rt_detr" or "GridSample" in model.operations  # deformable attention


def _corners(outputs: Mapping[str, Array]) -> Array:
    return next(outputs[name] for name in _BOXES if name in outputs)


def _has_ids(table: Array) -> bool:
    return table.shape[2] == 6 and bool(np.all(table[:, :, 5] % 1 == 0))  # a score would not be an integer
