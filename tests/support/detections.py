import numpy as np

from infer_node.models.detections import Detections


def detections(*rows):
    """Each row is (class, score, x1, y1, x2, y2)."""
    return Detections.from_rows(np.array(rows, float).reshape(-1, 6))


def rows_of(found):
    return np.column_stack([found.class_ids, found.scores, found.boxes]).tolist()
