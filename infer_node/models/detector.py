"""A model together with all that is known about it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

import openvino as ov

from common.geometry import Canvas, align
from infer_node.models.detections import Selection
from infer_node.models.family import Array, Convention, Family, Signature

Outputs = list[Array]


@dataclass(frozen=True)
class Detector:
    """With `fixed_batch`, the model runs at that batch size and no other."""

    name: str
    model: ov.Model
    family: Family
    signature: Signature
    convention: Convention
    labels: Mapping[int, str]
    nms_iou: float | None
    fixed_batch: int | None = None

    @property
    def canvas(self) -> Canvas:
        wants, size = self.convention, self.signature
        return Canvas(align(size.width, 2), align(size.height, 2), wants.fit, wants.padding, wants.anchor)

    def detect(self, outputs: Outputs, selections: Sequence[Selection]) -> list[list[list[float]]]:
        """For each image that has a selection, its (class, score, x1, y1, x2, y2), best first."""
        named = dict(zip(self.signature.outputs, outputs, strict=True))
        rows = self.family.decode(named, self.signature, min(selection.threshold for selection in selections))
        found: list[list[list[float]]] = [[] for _ in selections]
        for image, *row in sorted(rows.tolist(), key=itemgetter(2), reverse=True):
            if 0 <= image < len(found) and math.isfinite(sum(row)):  # higher images are padding
                found[int(image)].append(row)
        return [selection.apply(own, self.nms_iou) for selection, own in zip(selections, found, strict=True)]

    def label(self, class_id: int) -> str:
        return self.labels.get(class_id) or str(class_id)

    def __str__(self) -> str:
        wants, size = self.convention, self.signature
        mean, scale = (",".join(f"{x:g}" for x in v[: 1 if len(set(v)) == 1 else 3]) for v in (wants.mean, wants.scale))
        fit = "stretched" if wants.fit == "stretch" else f"letterboxed ({wants.anchor}, grey {wants.padding})"
        labels = f"labels: {len(self.labels)}" if self.labels else "no labels (see --labels)"
        picture = f"{size.width}×{size.height} {wants.colour}, {fit}, mean {mean}, scale {scale}"
        return f"{self.name} is {self.family.name}: {picture}; {labels}"
