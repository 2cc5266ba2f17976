"""DETR: a fixed set of queries, each with class logits and a box. It needs no NMS."""

import numpy as np
import openvino as ov

from infer_node.models.detector import Convention, Outputs, Rows


class Detr:
    name = "DETR"
    convention = Convention("RGB", mean=(123.675, 116.28, 103.53), scale=(58.395, 57.12, 57.375))

    def recognises(self, model: ov.Model) -> bool:
        names = [port.names for port in model.outputs]
        return len(names) == 2 and "logits" in names[0] and "pred_boxes" in names[1]

    def decode(self, outputs: Outputs, threshold: float) -> Rows:
        logits, boxes = outputs
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        scores = (odds / odds.sum(axis=-1, keepdims=True))[..., :-1]  # the last class is "no object"
        image, query = np.nonzero(scores.max(axis=-1) >= threshold)
        scores, (centre, size) = scores[image, query], np.hsplit(boxes[image, query], 2)
        columns = image, scores.argmax(axis=-1), scores.max(axis=-1), centre - size / 2, centre + size / 2
        return np.column_stack(columns).astype(np.float32)
