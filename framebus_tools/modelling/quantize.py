"""`framebus quantize`: an INT8 model, calibrated on the user's own footage."""

import infer_node  # noqa: F401  (turns the telemetry off, NNCF's too)

# isort: split
import logging
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import nncf
import openvino as ov
import openvino.opset13 as ops

from common.bus.layout import Planes
from common.errors import FramebusError, UsageError
from decoder_node.settings import DecoderSettings
from framebus_tools.modelling.agreement import matches
from framebus_tools.modelling.load_test import LoadTest
from framebus_tools.modelling.sampling import sample
from framebus_tools.settings import QuantizeSettings
from infer_node.models.detections import NO_DETECTIONS, Detections
from infer_node.models.detector import Detector
from infer_node.models.family import Array
from infer_node.models.files.metadata import write_metadata
from infer_node.models.filter import Filter
from infer_node.models.graph.batching import with_batch
from infer_node.models.loading import load_detector
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import ModelSettings, NodeSettings
from infer_node.stage.plan import make_plan

log = logging.getLogger(__name__)

_POOR = 0.9
_WEIGHTED = ("Convolution", "GroupConvolution", "MatMul")


def quantize(model: ModelSettings, decoder: DecoderSettings, settings: QuantizeSettings, device: str) -> None:
    target = Path(settings.output)
    if target.suffix != ".xml" or target.exists() or target.with_suffix(".bin").exists():
        raise UsageError(f"--output must be a new .xml file, with no .bin beside it, and {target} is not")
    if not os.access(target.parent, os.W_OK):
        raise UsageError(f"cannot write to {target.parent}")
    core = ov.Core()
    node = NodeSettings(**vars(model), device=device, batch_size=1)
    device, original = make_plan(core, node).device, load_detector(core, model)
    if "FakeQuantize" in original.signature.operations:
        raise UsageError(f"{original.name} is quantized already")
    if original.fixed_batch:
        raise UsageError(f"export {original.name} with a batch of 1 first")
    original = replace(original, model=with_batch(original.model, ov.Dimension(1)))
    calibration, held_out = _split(sample(settings.input, decoder, original.canvas, settings.samples))
    log.info("calibrating on %d frames", len(calibration))
    _save(_calibrated(core, original, calibration), original, target)

    small = load_detector(core, ModelSettings(model=str(target), nms_iou=model.nms_iou))
    load_tests = [LoadTest(detector, node, held_out) for detector in (original, small)]
    rounds = [[load_test.run(load_test.engine.requests, 1.0).rate for load_test in load_tests] for _ in range(3)]
    before, after = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    found = (_objects(core, detector, device, held_out, settings.threshold) for detector in (original, small))
    both, old, new = matches(zip(*found, strict=True))
    print(f"Wrote {target}. On {device} it does {after:.0f} frames/s against {before:.0f}: {after / before:.2f} times.")
    agreement = f"it keeps {both} of the original's {old} boxes ({both / old:.1%}) at IoU 0.5" if old else ""
    agreement = agreement or "the original finds nothing, so there is nothing to compare: use busier footage"
    print(f"On {len(held_out)} frames that it was not calibrated on, {agreement}. It adds {new - both}.")
    if both < _POOR * max(old, new):
        log.warning("that is a poor agreement: some models, YOLOX-nano for one, do not survive 8 bits")


def _split(footage: list[list[Planes]]) -> tuple[list[Planes], list[Planes]]:
    """Hold out the last quarter of each source. A random split would put near-identical frames in both sets."""
    calibration, held_out = [], []
    for index, frames in enumerate(footage):
        cut = len(frames) * 3 // 4 if len(frames) >= 4 else len(frames) * (index % 4 < 3)
        calibration += frames[:cut]
        held_out += frames[cut:]
    if not (calibration and held_out):
        raise UsageError("the footage has too few frames: give at least 4")
    return calibration, held_out


def _calibrated(core: ov.Core, detector: Detector, pictures: list[Planes]) -> ov.Model:
    nncf.set_log_level(logging.ERROR)
    attention = {"ScaledDotProductAttention", "GridSample"} & detector.signature.operations
    with redirect_stdout(sys.stderr):
        return nncf.quantize(
            detector.model.clone(),
            nncf.Dataset(pictures, _preprocessor(core, detector)),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(pictures),
            model_type=nncf.ModelType.TRANSFORMER if attention else None,
            ignored_scope=nncf.IgnoredScope(names=_postprocessing_nodes(detector.model), validate=False),
        )


def _preprocessor(core: ov.Core, detector: Detector) -> Callable[[Planes], Array]:
    """The node's own preprocessing, with no model behind it."""
    image = ops.parameter(detector.model.input().shape, detector.model.input().element_type, name="image")
    image.set_layout(detector.model.get_parameters()[0].layout)
    bare = replace(detector, model=ov.Model([ops.convert(image, "f32")], [image]))
    compiled = core.compile_model(for_nv12(bare, ov.Dimension(1), None), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda picture: compiled(picture.as_batch())[0]


def _postprocessing_nodes(model: ov.Model) -> list[str]:
    """The nodes after the last weights. They mix coordinates with scores, and 8 bits cannot hold both ranges."""
    leads_to_weights: set[ov.Node] = set()
    for node in reversed(model.get_ordered_ops()):
        if node.get_type_name() in _WEIGHTED or node in leads_to_weights:
            leads_to_weights |= {node, *(value.get_node() for value in node.input_values())}
    return [node.friendly_name for node in model.get_ops() if node not in leads_to_weights]


def _save(model: ov.Model, original: Detector, target: Path) -> None:
    write_metadata(model, original.family.name, original.convention, original.labels, original.signature.keypoints)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            ov.save_model(model, draft := Path(folder, "draft.xml"), compress_to_fp16=False)
            for suffix in (".bin", ".xml"):
                draft.with_suffix(suffix).replace(target.with_suffix(suffix))
    except (OSError, RuntimeError) as error:
        raise FramebusError(f"cannot write {target}: {error}") from None


def _objects(
    core: ov.Core, detector: Detector, device: str, pictures: Sequence[Planes], threshold: float
) -> list[Detections]:
    compiled = core.compile_model(for_nv12(detector, ov.Dimension(1), None), device)
    outputs = (list(compiled(picture.as_batch()).to_tuple()) for picture in pictures)
    return [detector.detect(output, [Filter(threshold)])[0] or NO_DETECTIONS for output in outputs]
