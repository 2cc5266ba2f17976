"""A secondary model's outputs, as a dry run shows them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import openvino as ov

from infer_node.models.family import Array, Convention
from infer_node.models.graph.dry_run import DryRun
from infer_node.models.graph.inputs import batch_size_of

_PASSING = {"Convert", "FakeQuantize", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Clamp"}
_LINEAR = {"Add", "Convolution", "MatMul"}


@dataclass(frozen=True, eq=False)
class Output:
    """`samples` holds the whole output for each test picture, which filled all `batch` places."""

    index: int
    names: frozenset[str]
    value: ov.Output
    samples: Array
    batch: int

    @property
    def name(self) -> str:
        """Empty if it has only the names that it had inside the graph, which are numbers or paths."""
        usable = [name for name in self.names if re.fullmatch(r"[^\W\d][\w -]{0,63}", name)]
        return min(usable, key=lambda name: (len(name), name), default="")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.samples.shape[1:])

    @property
    def width(self) -> int:
        """The number of values for one picture."""
        return int(self.samples[0].size) // self.batch

    @property
    def vectors(self) -> Array:
        return self.samples.reshape(-1, self.width)

    @property
    def is_vector(self) -> bool:
        return bool(self.width) and self.width in (*self.shape, 1) and self.value.get_element_type().is_real()

    @property
    def last_operation(self) -> str:
        node = self.value.get_node()
        while node.get_type_name() in _PASSING:
            node = node.input_value(0).get_node()
        return str(node.get_type_name())

    @property
    def is_softmax(self) -> bool:
        return self.width > 1 and self.last_operation != "Sigmoid" and are_probabilities(self.vectors)

    @property
    def holds_probabilities(self) -> bool:
        """Whether each value is a probability by itself. A linear layer's may lie from 0 to 1 by accident."""
        return _from_0_to_1(self.samples) and self.last_operation not in _LINEAR

    def __str__(self) -> str:
        return f"{self.name or min(self.names, default=self.index)} {list(self.shape)}"


def sample_outputs(dry_run: DryRun, convention: Convention, names: Sequence[frozenset[str]]) -> list[Output]:
    runs = [dry_run.run_alone(picture) for picture in dry_run.pictures(convention)]
    outputs, batch = [], batch_size_of(dry_run.model)
    for index, result in enumerate(dry_run.model.get_results()):
        samples = [run[index] for run in runs if run[index].shape == runs[0][index].shape]
        samples = [sample for sample in samples if np.isfinite(sample).all()] or samples
        outputs.append(Output(index, names[index], result.input_value(0), np.stack(samples), batch))
    return outputs


def listed(outputs: Sequence[Output]) -> str:
    return ", ".join(map(str, outputs))[:300]


def are_probabilities(values: Array) -> bool:
    """Along the last axis."""
    return _from_0_to_1(values) and np.allclose(values.sum(axis=-1), 1, atol=0.02)


def _from_0_to_1(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1.01)
