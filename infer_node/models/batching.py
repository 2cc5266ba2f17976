"""Makes a model accept any batch size, and checks that batching does not change its outputs.

Only setting the batch size often fails silently: a hard-coded Reshape merges the images into one.
"""

from collections.abc import Iterator

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from openvino.preprocess import PrePostProcessor

from infer_node.models.family import Array, Convention
from infer_node.models.graphs import cacheable_model
from infer_node.models.inputs import image_size

_EXACT = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
_TOLERANCE = 0.1  # as a fraction of the difference between two pictures' outputs; INT8 rounds differently in a batch


def batch_size_of(model: ov.Model) -> int:
    return int(model.input().partial_shape[0].get_length())


def with_batch(model: ov.Model, batch: ov.Dimension) -> ov.Model:
    copy, shape = model.clone(), model.input().partial_shape
    if shape[0] != batch:
        copy.reshape(ov.PartialShape([batch, *list(shape)[1:]]))
    return copy


def batchable(core: ov.Core, model: ov.Model, convention: Convention) -> ov.Model | None:
    """Returns the model, patched if needed, whose batched outputs match its single-frame ones. None if that fails."""
    pictures, own = _pictures(model, convention), batch_size_of(model)
    try:
        reference = _compile(core, model)
        alone = [[output[0] for output in _infer(reference, [picture] * own)] for picture in pictures]
    except (RuntimeError, IndexError):
        return None
    for candidate in _candidates(model):
        try:
            together = _infer(_compile(core, with_batch(candidate, ov.Dimension(1, len(pictures)))), pictures)
        except RuntimeError:
            continue
        if _agree(alone, together):
            return candidate
    return None


def _candidates(model: ov.Model) -> Iterator[ov.Model]:
    """Yields the model as it is, then a copy in which each hard-coded Reshape of image data has a free first axis."""
    yield model
    patched = model.clone()
    from_image = set(patched.get_parameters())
    for node in patched.get_ordered_ops():
        if node.get_type_name() != "ShapeOf" and any(value.get_node() in from_image for value in node.input_values()):
            from_image.add(node)
        if node.get_type_name() == "Reshape" and node in from_image:
            shape = node.get_output_partial_shape(0)
            if node.input_value(1).get_node().get_type_name() == "Constant" and shape.is_static and len(shape) > 1:
                node.input(1).replace_source_output(ops.constant(np.array([-1, *list(shape.to_shape())[1:]])).output(0))
    yield patched


def _pictures(model: ov.Model, convention: Convention) -> list[Array]:
    """Three test pictures of coloured rectangles on a dark background."""
    (width, height), random = image_size(model), np.random.default_rng(0)
    pictures = np.full((3, height, width, 3), 30, np.float32)
    for picture in pictures:
        for _ in range(6):
            (top, bottom), (left, right) = (np.sort(random.integers(0, side, 2)) for side in (height, width))
            picture[top:bottom, left:right] = random.integers(0, 256, 3)
    values = (pictures - convention.mean) / convention.scale
    planar = model.get_parameters()[0].layout == ov.Layout("NCHW")
    return list((values.transpose(0, 3, 1, 2) if planar else values).astype(np.float32))


def _compile(core: ov.Core, model: ov.Model) -> ov.CompiledModel:
    """Cuts the model before any DetectionOutput, which merges a batch's boxes and finds none in the test pictures."""
    model = model.clone()
    if heads := [node for node in model.get_ops() if node.get_type_name() == "DetectionOutput"]:
        model = cacheable_model([value for head in heads for value in head.input_values()[:2]], model.get_parameters())
    steps = PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.f32)
    return core.compile_model(steps.build(), "CPU", _EXACT)


def _infer(compiled: ov.CompiledModel, pictures: list[Array]) -> list[Array]:
    return [np.asarray(output, np.float32) for output in compiled(np.stack(pictures)).to_tuple()]


def _agree(alone: list[list[Array]], together: list[Array]) -> bool:
    """Whether batched outputs match single-frame ones. False if all pictures give one output, which proves nothing."""
    proven = False
    for index, batched in enumerate(together):
        singles = [outputs[index] for outputs in alone]
        if any(batched.shape != (len(singles), *single.shape) for single in singles):
            return False
        expected = np.stack(singles)
        contrast = float(np.abs(expected - np.roll(expected, 1, axis=0)).sum())
        if not np.abs(batched - expected).sum() <= _TOLERANCE * contrast + 1e-6 * np.abs(expected).sum():
            return False
        proven = proven or contrast > 0
    return proven
