"""A loaded detector: its model, family and labels. It turns raw outputs into `Detections`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from infer_node.models.detections import NO_DETECTIONS, Detections
from infer_node.models.families.yolo.tasks import YoloTask
from infer_node.models.family import Array, Family, Signature
from infer_node.models.filter import Filter
from infer_node.models.network import Network, Outputs


@dataclass(frozen=True, kw_only=True)
class Detector(Network):
    family: Family
    signature: Signature
    labels: Mapping[int, str]
    nms_iou: float | None

    @property
    def has_masks(self) -> bool:
        """Whether it is a segmentation model. Then `Detections.with_masks` may take milliseconds."""
        return isinstance(self.family, YoloTask) and self.family.task == "segment"

    def detect(self, outputs: Outputs, filters: Sequence[Filter]) -> list[Detections | None]:
        """The objects of each image that has a filter, or None if it has NaN. Further images are the batch's padding.

        Outputs after the model's own are those of `expose_nans`.
        """
        named = dict(zip(self.signature.outputs, outputs, strict=False))
        sums = outputs[len(named) :]  # of what goes into NMS, which prototypes do not
        with_nan = _images_with_nan(sums if sums and not self.has_masks else outputs, len(filters))
        with np.errstate(all="ignore"):
            rows = self.family.decode(named, self.signature, min(each.threshold for each in filters))
        if not len(rows):
            return [None if image in with_nan else NO_DETECTIONS for image in range(len(filters))]
        table = rows[np.argsort(-rows[:, 2], kind="stable")].astype(np.float64)
        images, finite = table[:, 0], np.isfinite(table)
        if not finite.all():
            with_nan.update(images[~finite.all(axis=1)].tolist())
        return [
            None if image in with_nan else each.apply(self._objects(table[images == image], named, image), self.nms_iou)
            for image, each in enumerate(filters)
        ]

    def _objects(self, rows: Array, outputs: Mapping[str, Array], image: int) -> Detections:
        found = Detections.from_rows(rows[:, 1:])
        if not isinstance(self.family, YoloTask):
            return found
        own = {name: output[image] for name, output in outputs.items()}
        return self.family.complete(found, rows[:, 7:], own, self.signature)

    def label(self, class_id: int) -> str:
        return self.labels.get(class_id) or str(class_id)

    def __str__(self) -> str:
        labels = f"labels: {len(self.labels)}" if self.labels else "no labels (see --labels)"
        return f"{self.name} is {self.family.name}: {self.input_description}; {labels}"


def _images_with_nan(outputs: Outputs, count: int) -> set[int]:
    """The images whose outputs have NaN. A NaN passes no threshold, so it would look like an empty picture."""
    with_nan: set[int] = set()
    for output in outputs:
        if output.size and np.isnan(output.max()):
            own = [image for image in range(count) if np.isnan(output[image]).any()] if len(output) >= count else []
            with_nan.update(own or range(count))  # all, if the images share one table
    return with_nan
