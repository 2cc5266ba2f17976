"""What pose and segmentation share: Ultralytics adds values to each row of a detector's table."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace

from infer_node.models.detections import Detections
from infer_node.models.families.verification import Misfit, Verdict, Verifiable
from infer_node.models.families.yolo.end_to_end import YoloEndToEnd
from infer_node.models.families.yolo.grid import ULTRALYTICS
from infer_node.models.families.yolo.v8 import YoloV8
from infer_node.models.family import Array, Rows, Signature


class YoloTask(Verifiable):
    """`head` reads the boxes. The rows from `decode` have the added values after their seven."""

    convention = ULTRALYTICS
    head: YoloV8 | YoloEndToEnd

    @abstractmethod
    def added(self, model: Signature) -> int:
        """How many values a row has after the detector's."""

    @abstractmethod
    def complete(self, found: Detections, added: Array, outputs: Mapping[str, Array], model: Signature) -> Detections:
        """Gives one image's objects their keypoints or masks. `outputs` are that image's, with no batch axis."""

    def decode(self, outputs: Mapping[str, Array], model: Signature, threshold: float) -> Rows:
        return self.head.select(self.table(outputs, model), model, threshold, self.added(model))

    def table(self, outputs: Mapping[str, Array], model: Signature) -> Array:
        """As [image, row, value]."""
        alone = table_alone(model)
        return self.head.table({name: outputs[name] for name in alone.outputs}, alone)

    def verify_boxes(self, outputs: Mapping[str, Array], model: Signature) -> Verdict:
        """What is left without the added values must pass as a detector."""
        table = self.table(outputs, model)[..., : -self.added(model)]
        plain = table.swapaxes(1, 2) if isinstance(self.head, YoloV8) else table
        detector = replace(model, outputs={"table": plain.shape})
        if not self.head.recognises(detector):
            raise Misfit(f"without the last {self.added(model)} values of a row, it is no {self.head.name}")
        return self.head.verify(lambda: {"table": plain}, detector)


def table_alone(model: Signature) -> Signature:
    """Without the prototypes. The outputs are told apart by their axes, since exporters name them anything."""
    return replace(model, outputs={name: shape for name, shape in model.outputs.items() if len(shape) == 3})
