"""From `--model` to a `Detector`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import openvino as ov

from common.errors import UsageError
from common.sanitize import printable
from infer_node.models.convention import convention_for
from infer_node.models.detector import Detector
from infer_node.models.families.choice import choose_family
from infer_node.models.family import Array, Convention, Family, Signature
from infer_node.models.files import catalogue
from infer_node.models.files.labels import read_labels
from infer_node.models.files.metadata import Metadata, labels_beside, read_metadata
from infer_node.models.filter import Filter
from infer_node.models.graph import batching
from infer_node.models.graph.dry_run import DryRun
from infer_node.models.graph.inputs import batch_size_of, fix_input, image_size
from infer_node.models.network import Network
from infer_node.openvino_errors import summarise
from infer_node.settings import ModelSettings

N = TypeVar("N", bound=Network)


class WrongRole(UsageError):
    """A detector was given as a secondary model, or the other way round."""


def load_detector(core: ov.Core, settings: ModelSettings, batch_size: int = 1) -> Detector:
    """If the model cannot take that batch size, the detector has a `fixed_batch`."""
    path = catalogue.locate(settings)
    name, model = read_model(core, path, settings)
    metadata, entry = read_metadata(model, path), catalogue.entry_of(path, model.friendly_name)
    if (entry and entry.kind) or metadata.task == "classify":
        raise WrongRole(
            f"{name} is no detector: it looks at one object, so give it to --secondary, and a detector to -m"
        )
    _check_task(metadata.task, path)
    fix_input(model, name, input_size(settings.input_size), metadata.size)
    if settings.labels:
        labels = read_labels(Path(settings.labels))
    else:
        labels = metadata.labels or dict(enumerate(entry.labels if entry else ())) or labels_beside(path)
    dry_run = DryRun(core, model)
    family, signature = _recognise(dry_run, name, labels, metadata, settings)
    convention = convention_for(family, model, metadata, settings)
    nms_iou = next((iou for iou in (settings.nms_iou, metadata.nms_iou) if iou is not None), family.nms_iou)
    detector = Detector(
        name=name,
        model=model,
        convention=convention,
        family=family,
        signature=signature,
        labels=labels,
        nms_iou=nms_iou,
    )
    _try_decoding(detector)
    return for_batch_size(core, detector, dry_run, batch_size)


def for_batch_size(core: ov.Core, network: N, dry_run: DryRun, batch_size: int) -> N:
    """The network with a model that takes any batch size, or else with a `fixed_batch`."""
    own = batch_size_of(network.model)
    if batch_size == own == 1:
        return network
    if batchable := batching.batchable(core, dry_run, network.convention):
        return replace(network, model=batchable)
    return replace(network, fixed_batch=own)


def read_model(core: ov.Core, path: Path, settings: ModelSettings) -> tuple[str, ov.Model]:
    if path.suffix == ".safetensors":
        from infer_node.models.graph import detr

        size = input_size(settings.input_size) or detr.DEFAULT_SIZE
        try:
            return "detr-resnet-50", detr.build(path.parent, *size)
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


def _check_task(task: str, path: Path) -> None:
    if task == "obb":
        raise UsageError(f"{path} gives rotated boxes (task 'obb'), which framebus does not read: use upright ones")
    if task not in ("", "detect", "pose", "segment"):
        raise UsageError(f"{path} is a model for the task {task!r:.40}, and not detect, pose or segment")


def _recognise(
    dry_run: DryRun, name: str, labels: Mapping[int, str], metadata: Metadata, settings: ModelSettings
) -> tuple[Family, Signature]:
    signature = Signature(
        *image_size(dry_run.model),
        outputs=_output_shapes(dry_run, name),
        operations=frozenset(node.get_type_name() for node in dry_run.model.get_ops()),
        model_type=metadata.model_type,
        classes=max(labels, default=-1) + 1,
        all_named=bool(metadata.labels) and not (settings.labels or metadata.family),
        task=metadata.task,
        keypoints=metadata.keypoints,
    )

    @cache
    def outputs_for(convention: Convention) -> dict[str, Array]:
        outputs = dry_run.run_alone(dry_run.pictures(convention)[0])
        return dict(zip(signature.outputs, (np.where(np.isfinite(each), each, 0) for each in outputs), strict=True))

    def sample(family: Family) -> dict[str, Array]:
        if not any(port.element_type.is_real() for port in dry_run.model.outputs):
            raise UsageError(f"{name} gives only integers, of a scale that it does not state: export it with floats")
        return outputs_for(convention_for(family, dry_run.model, metadata, settings))

    return choose_family(name, signature, settings.family or metadata.family, sample)


def _output_shapes(dry_run: DryRun, name: str) -> dict[str, tuple[int, ...]]:
    model = dry_run.model
    if any(port.partial_shape.is_dynamic for port in model.outputs):  # only a run can tell
        try:
            shapes = [output.shape for output in dry_run.run(list(np.zeros(model.input().shape, np.float32)))]
        except RuntimeError as error:
            raise UsageError(f"{name} does not run at this input size: {summarise(error)}") from None
    else:
        shapes = [tuple(port.shape) for port in model.outputs]
    # An output may also have the names that it had inside the graph, which are numbers or paths.
    names = [sorted(filter(str.isidentifier, port.names), key=lambda n: (len(n), n)) for port in model.outputs]
    return {own[0] if own else str(index): shapes[index] for index, own in enumerate(names)}


def _try_decoding(detector: Detector) -> None:
    """Decodes blank outputs, so that a family that does not fit fails now, and not at the first frame."""
    try:
        blanks = [np.zeros(shape, np.float32) for shape in detector.signature.outputs.values()]
        detector.detect(blanks, [Filter(threshold=0.0, max_objects=1)])
    except Exception as error:  # it may be a user's own code
        shapes = ", ".join(str(list(shape)) for shape in detector.signature.outputs.values())
        raise UsageError(f"{detector.family.name} cannot read outputs of {shapes}: {error!r:.200}") from None
