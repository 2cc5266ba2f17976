"""What a stage needs to know of any model, to compile it and to feed it."""

from dataclasses import dataclass

import openvino as ov

from common.geometry import Canvas, align
from infer_node.models.family import Array, Convention
from infer_node.models.graph.inputs import image_size

Outputs = list[Array]


@dataclass(frozen=True, kw_only=True)
class Network:
    """With `fixed_batch`, the model runs at that batch size and no other."""

    name: str
    model: ov.Model
    convention: Convention
    fixed_batch: int | None = None

    @property
    def canvas(self) -> Canvas:
        wants, (width, height) = self.convention, image_size(self.model)
        return Canvas(align(width, 2), align(height, 2), wants.fit, wants.padding, wants.anchor)

    @property
    def input_description(self) -> str:
        """Its input's size and preprocessing, for the log."""
        wants, (width, height) = self.convention, image_size(self.model)
        mean, scale = (",".join(f"{x:g}" for x in v[: 1 if len(set(v)) == 1 else 3]) for v in (wants.mean, wants.scale))
        fit = "stretched" if wants.fit == "stretch" else f"letterboxed ({wants.anchor}, grey {wants.padding})"
        return f"{width}×{height} {wants.colour}, {fit}, mean {mean}, scale {scale}"
