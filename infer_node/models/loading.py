"""From `--model` to a `Detector`."""

from pathlib import Path

import openvino as ov

from common.errors import UsageError
from common.geometry import MAX_SIDE, Canvas, align
from common.log import printable
from infer_node.models import catalogue, detr_graph
from infer_node.models.detector import Detector, Family
from infer_node.models.detr import Detr
from infer_node.models.preprocessing import image_size
from infer_node.models.ssd import Ssd
from infer_node.settings import NodeSettings
from infer_node.vendor import gist

FAMILIES: tuple[Family, ...] = (Ssd(), Detr())


def load_detector(core: ov.Core, settings: NodeSettings) -> Detector:
    path = catalogue.locate(settings)
    name, model, labels = _read_detr(path) if path.suffix == ".safetensors" else _read(core, path)
    family = next((family for family in FAMILIES if family.recognises(model)), None)
    if family is None:
        outputs = ", ".join(str(port.partial_shape) for port in model.outputs)
        known = " or ".join(family.name for family in FAMILIES)
        raise UsageError(f"{path} is no detector that framebus knows: its outputs {outputs} are not those of {known}")
    _set_image_layout(model, path)
    height, width = image_size(model)
    return Detector(printable(name), model, family, Canvas(align(width, 2), align(height, 2)), labels)


def _read(core: ov.Core, path: Path) -> tuple[str, ov.Model, dict[int, str]]:
    try:
        model = core.read_model(path)
    except (RuntimeError, TypeError) as error:
        weights = path.with_suffix(".bin")
        if path.suffix == ".xml" and not weights.exists():
            raise UsageError(f"cannot read the model {path}: its weights, {weights}, are missing") from None
        raise UsageError(f"cannot read the model {path}: {gist(error)}") from None
    entry = catalogue.ENTRIES.get(path.stem) or catalogue.ENTRIES.get(model.friendly_name)
    return path.stem, model, dict(enumerate(entry.labels if entry else ()))


def _read_detr(path: Path) -> tuple[str, ov.Model, dict[int, str]]:
    try:
        model = detr_graph.build(path.parent)
        return model.friendly_name, model, detr_graph.read_labels(path.parent)
    except Exception as error:  # safetensors, JSON and OpenVINO each have their own
        raise UsageError(f"{path.parent} does not hold detr-resnet-50: {gist(repr(error))}") from None


def _set_image_layout(model: ov.Model, path: Path) -> None:
    shapes = [port.partial_shape for port in model.inputs]
    sides = [side.get_length() if side.is_static else 0 for side in shapes[0]][1:] if len(shapes) == 1 else []
    if len(sides) != 3 or 3 not in (sides[0], sides[2]) or not all(0 < side <= MAX_SIDE for side in sides):
        have = ", ".join(map(str, shapes))
        raise UsageError(f"{path} must take one colour image of a fixed size, and it takes {have}")
    model.get_parameters()[0].set_layout(ov.Layout("NCHW" if sides[0] == 3 else "NHWC"))
