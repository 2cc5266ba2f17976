"""Runs a model on built-in pictures, on the CPU in f32, to see what its outputs are."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import openvino as ov
from openvino.preprocess import PrePostProcessor

from infer_node.models.family import Array, Convention
from infer_node.models.graph.inputs import batch_size_of, image_size

_EXACT = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
_COLOURS = ((230, 230, 230), (230, 20, 20), (20, 230, 20), (20, 20, 230), (200, 160, 120), (90, 110, 140))


class DryRun:
    """Runs one model on the CPU. It is compiled at the first run, and only once."""

    def __init__(self, core: ov.Core, model: ov.Model) -> None:
        self._core, self.model = core, model

    def pictures(self, convention: Convention) -> list[Array]:
        """Three pictures of coloured rectangles on dark backgrounds, as the model takes them."""
        (width, height), random = image_size(self.model), np.random.default_rng(0)
        mean, scale = np.reshape([convention.mean, convention.scale], (2, 3, 1, 1))
        pictures = np.empty((3, 3, height, width), np.float32)
        for picture, background in zip(pictures, (30, 15, 45), strict=True):
            picture[:] = (background - mean) / scale
            for colour in random.permutation(_COLOURS):
                corners = np.sort(random.uniform(0.05, 0.95, (2, 2)), axis=0) * (width, height)
                left, top, right, bottom = corners.astype(int).ravel()
                picture[:, top:bottom, left:right] = (colour[:, None, None] - mean) / scale
        planar = self.model.get_parameters()[0].layout == ov.Layout("NCHW")
        return list(pictures if planar else pictures.transpose(0, 2, 3, 1))

    def run(self, pictures: Sequence[Array]) -> list[Array]:
        return [np.asarray(output, np.float32) for output in self._compiled(np.stack(pictures)).to_tuple()]

    def run_alone(self, picture: Array) -> list[Array]:
        """Runs one picture. A model that was exported for a larger batch gets it in every place."""
        return self.run([picture] * batch_size_of(self.model))

    @cached_property
    def _compiled(self) -> ov.CompiledModel:
        steps = PrePostProcessor(self.model.clone())
        steps.input().tensor().set_element_type(ov.Type.f32)
        return self._core.compile_model(steps.build(), "CPU", _EXACT)
