"""Models that end in DetectionOutput, such as vehicle-detection-0200."""

import numpy as np
import openvino as ov

from infer_node.models.detector import Convention, Outputs, Rows


class Ssd:
    name = "SSD"
    convention = Convention("BGR")

    def recognises(self, model: ov.Model) -> bool:
        shapes = [port.partial_shape for port in model.outputs]
        return len(shapes) == 1 and shapes[0].compatible(ov.PartialShape([1, 1, -1, 7]))

    def decode(self, outputs: Outputs, threshold: float) -> Rows:
        """All images' rows are packed together. An image of -1 ends them, and what follows is stale."""
        rows = outputs[0].reshape(-1, 7)
        valid = np.logical_and.accumulate(rows[:, 0] >= 0)
        return np.asarray(rows[valid & (rows[:, 2] >= threshold)], np.float32)
