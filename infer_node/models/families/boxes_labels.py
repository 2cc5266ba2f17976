"""Open Model Zoo's and Geti's `boxes` (x1, y1, x2, y2, score) and `labels`, with NMS inside the model."""

from collections.abc import Mapping

import numpy as np

from infer_node.models.families.verification import Sample, Verdict, Verifiable, check_list
from infer_node.models.family import (
    Array,
    Convention,
    Rows,
    Signature,
    as_fractions,
    rows_from_corners,
)

_BOXES = ("boxes", "bboxes", "dets")


class BoxesLabels(Verifiable):
    name = "boxes-labels"
    convention = Convention("BGR")
    nms_iou: float | None = None

    def recognises(self, model: Signature) -> bool:
        return "labels" in model.outputs and any(model.outputs.get(name, ())[-1:] == (5,) for name in _BOXES)

    def verify(self, sample: Sample, model: Signature) -> Verdict:
        outputs = sample()
        rows = next(outputs[name] for name in _BOXES if name in outputs).reshape(-1, 5)
        return Verdict(check_list(rows[:, :4], rows[:, 4], outputs["labels"].ravel(), model))

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        boxes, labels = next(outputs[name] for name in _BOXES if name in outputs), outputs["labels"]
        if boxes.ndim == 2:  # older exports have no batch axis
            boxes, labels = boxes[None], labels[None]
        image, row = np.nonzero((boxes[:, :, 4] >= threshold) & (labels >= 0))
        found = boxes[image, row]
        return rows_from_corners(image, labels[image, row], found[:, 4], as_fractions(found[:, :4], model))
