"""From `--model` to a `Detector`."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import openvino as ov

from common.errors import UsageError
from common.log import printable, redact
from common.options import numbers
from infer_node.models import batching, catalogue
from infer_node.models.detector import Detector
from infer_node.models.families.table import all_families
from infer_node.models.family import Convention, Family, Signature
from infer_node.models.filter import Filter
from infer_node.models.inputs import fix_input, image_size
from infer_node.models.labels import read_labels
from infer_node.models.metadata import Metadata, labels_beside, read_metadata
from infer_node.openvino_errors import summarise
from infer_node.settings import ModelSettings

log = logging.getLogger(__name__)


def load_detector(core: ov.Core, settings: ModelSettings, batch_size: int = 1) -> Detector:
    """If the model cannot take that batch size, the detector has a `fixed_batch`."""
    path = catalogue.locate(settings)
    name, model = read_model(core, path, settings)
    metadata = read_metadata(model, path)
    fix_input(model, name, input_size(settings.input_size), metadata.size)
    signature = _signature(core, model, name, metadata.model_type)
    family = _family(signature, name, settings.family or metadata.family)
    if settings.labels:
        labels = read_labels(Path(settings.labels))
    else:
        labels = metadata.labels or catalogue.labels_of(path, model.friendly_name) or labels_beside(path)
    nms_iou = family.nms_iou if settings.nms_iou is None else settings.nms_iou
    detector = Detector(name, model, family, signature, _convention(family, metadata, settings), labels, nms_iou)
    _try_decoding(detector)
    own = batching.batch_size_of(model)
    if batch_size == own == 1:
        return detector
    if mended := batching.batchable(core, model, detector.convention):
        return replace(detector, model=mended)
    return replace(detector, fixed_batch=own)


def read_model(core: ov.Core, path: Path, settings: ModelSettings) -> tuple[str, ov.Model]:
    if path.suffix == ".safetensors":
        from infer_node.models import detr_graph

        size = input_size(settings.input_size) or detr_graph.DEFAULT_SIZE
        try:
            return "detr-resnet-50", detr_graph.build(path.parent, *size)
        except Exception as error:  # safetensors and OpenVINO each have their own
            raise UsageError(f"{path.parent} does not hold detr-resnet-50: {summarise(repr(error))}") from None
    if path.suffix.lower() not in (".xml", ".onnx"):
        raise UsageError(f"{path} is no .onnx or IR .xml file: export the model to one of those")
    try:
        return printable(path.stem), core.read_model(path)
    except (RuntimeError, TypeError) as error:
        weights = path.with_suffix(".bin")
        if path.suffix == ".xml" and not weights.exists():
            raise UsageError(f"cannot read the model {path}: its weights, {weights}, are missing") from None
        raise UsageError(f"cannot read the model {path}: {summarise(error)}") from None


def input_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,4})(?:\s*[xX×,]\s*(\d{1,4}))?", text.strip())):
        raise UsageError("write --input-size as WIDTHxHEIGHT, or as one side")
    return int(match[1]), int(match[2] or match[1])


def _signature(core: ov.Core, model: ov.Model, name: str, model_type: str) -> Signature:
    if any(port.partial_shape.is_dynamic for port in model.outputs):  # only a run can tell
        try:
            blank = np.zeros(model.input().shape, model.input().element_type.to_dtype())
            shapes = [output.shape for output in core.compile_model(model, "CPU")(blank).to_tuple()]
        except RuntimeError as error:
            raise UsageError(f"{name} does not run at this input size: {summarise(error)}") from None
    else:
        shapes = [tuple(port.shape) for port in model.outputs]
    # An output may also have the names that it had inside the graph, which are numbers or paths.
    names = [sorted(filter(str.isidentifier, port.names), key=lambda n: (len(n), n)) for port in model.outputs]
    outputs = {own[0] if own else str(index): shapes[index] for index, own in enumerate(names)}
    return Signature(*image_size(model), outputs, frozenset(op.get_type_name() for op in model.get_ops()), model_type)


def family_named(name: str) -> Family:
    if name not in (families := all_families()):
        raise UsageError(f"there is no --family {redact(name)}, only {', '.join(families)}")
    return families[name]


def _family(signature: Signature, name: str, chosen: str | None) -> Family:
    if chosen:
        return family_named(chosen)
    families = all_families()
    fitting = [family for family in families.values() if family.recognises(signature)]
    if len(fitting) > 1:
        raise UsageError(f"{name} may be {' or '.join(family.name for family in fitting)}: say which with --family")
    if not fitting:
        outputs = ", ".join(f"{key} {list(shape)}" for key, shape in signature.outputs.items())
        raise UsageError(
            f"{name} is no detector that framebus recognises: its outputs are {outputs:.300}. "
            f"If it is one of {', '.join(families)}, say so with --family"
        )
    return fitting[0]


def _convention(family: Family, metadata: Metadata, settings: ModelSettings) -> Convention:
    """Options override the metadata, which overrides the family. A plug-in gives its convention as a mapping."""
    given: dict[str, object] = {"colour": settings.colour_order and settings.colour_order.upper(), "fit": settings.fit}
    for key, text in (("mean", settings.mean), ("scale", settings.scale)):
        values = numbers(text, f"--{key}", 1, 3) if text else []
        given[key] = values * 3 if len(values) == 1 else values
    try:
        fields = msgspec.to_builtins(family.convention) | metadata.convention | {k: v for k, v in given.items() if v}
        convention = msgspec.convert(fields, Convention)
    except msgspec.ValidationError as error:
        raise UsageError(f"the model's input convention is wrong: {error}") from None
    if 0 in convention.scale or not 0 <= convention.padding <= 255:
        raise UsageError("the scale cannot be 0, and the padding must be from 0 to 255")
    return convention


def _try_decoding(detector: Detector) -> None:
    """So that a family that does not fit fails now, and not at the first frame."""
    try:
        blanks = [np.zeros(shape, np.float32) for shape in detector.signature.outputs.values()]
        detector.detect(blanks, [Filter(threshold=0.0, max_objects=1)])
    except Exception as error:  # it may be a user's own code
        shapes = ", ".join(str(list(shape)) for shape in detector.signature.outputs.values())
        raise UsageError(f"{detector.family.name} cannot read outputs of {shapes}: {error!r:.200}") from None
