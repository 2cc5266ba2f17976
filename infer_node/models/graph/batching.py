"""Makes a model accept any batch size, and checks that batching does not change its outputs.

Only setting the batch size often fails silently: a hard-coded Reshape merges the images into one.
"""

from collections.abc import Callable, Iterator

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from infer_node.models.family import Array, Convention
from infer_node.models.graph.dry_run import DryRun
from infer_node.models.graph.edits import cacheable_model

_TOLERANCE = 0.1  # as a fraction of the difference between two pictures' outputs; INT8 rounds differently in a batch


def with_batch(model: ov.Model, batch: ov.Dimension) -> ov.Model:
    copy, shape = model.clone(), model.input().partial_shape
    if shape[0] != batch:
        copy.reshape(ov.PartialShape([batch, *list(shape)[1:]]))
    return copy


def batchable(core: ov.Core, dry_run: DryRun, convention: Convention) -> ov.Model | None:
    """Returns the model, patched if needed, whose batched outputs match its single-frame ones. None if that fails."""
    pictures, headless = dry_run.pictures(convention), _headless(dry_run.model)
    reference = dry_run if headless is dry_run.model else DryRun(core, headless)
    try:
        alone = [[output[0] for output in reference.run_alone(picture)] for picture in pictures]
    except (RuntimeError, IndexError):
        return None
    for candidate in _candidates(dry_run.model):
        try:
            together = DryRun(core, _headless(with_batch(candidate, ov.Dimension(1, len(pictures))))).run(pictures)
        except RuntimeError:
            continue
        if _agree(alone, together):
            return candidate
    return None


def _candidates(model: ov.Model) -> Iterator[ov.Model]:
    yield model
    yield _with_free_reshapes(model, lambda _: 0)
    yield _with_free_reshapes(model, lambda sides: sides.index(1) if 1 in sides else 0)  # a sequence's is its second


def _with_free_reshapes(model: ov.Model, batch_axis: Callable[[list[int]], int]) -> ov.Model:
    """A copy in which each hard-coded Reshape of image data has a free batch axis."""
    patched = model.clone()
    from_image = set(patched.get_parameters())
    for node in patched.get_ordered_ops():
        if node.get_type_name() != "ShapeOf" and any(value.get_node() in from_image for value in node.input_values()):
            from_image.add(node)
        if node.get_type_name() == "Reshape" and node in from_image:
            shape = node.get_output_partial_shape(0)
            if node.input_value(1).get_node().get_type_name() == "Constant" and shape.is_static and len(shape) > 1:
                sides = list(shape.to_shape())
                sides[batch_axis(sides)] = -1
                node.input(1).replace_source_output(ops.constant(np.array(sides)).output(0))
    return patched


def _headless(model: ov.Model) -> ov.Model:
    """Cuts the model before any DetectionOutput, which merges a batch's boxes and finds none in the test pictures."""
    if all(node.get_type_name() != "DetectionOutput" for node in model.get_ops()):
        return model
    model = model.clone()
    heads = [node for node in model.get_ops() if node.get_type_name() == "DetectionOutput"]
    return cacheable_model([value for head in heads for value in head.input_values()[:2]], model.get_parameters())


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
