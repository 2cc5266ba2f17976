"""The kinds of output that a secondary model may have. Each reads a whole batch, which comes first in `values`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from infer_node.models.family import Array

Attributes = dict[str, dict[str, object]]
_PLACES = 5


class Head(Protocol):
    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def choices(self) -> Sequence[str] | None:
        """The labels that its attributes may have. None is any text."""

    def renamed(self, name: str) -> Self: ...

    def read(self, values: Array) -> list[Attributes]: ...


@dataclass(frozen=True)
class _OneAttribute:
    name: str
    labels: Sequence[str]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def renamed(self, name: str) -> Self:
        return replace(self, name=name)


@dataclass(frozen=True)
class Classes(_OneAttribute):
    """The likeliest label."""

    logits: bool

    @property
    def choices(self) -> Sequence[str]:
        return self.labels

    def read(self, values: Array) -> list[Attributes]:
        best, scores = _likeliest(values, self.logits)
        pairs = zip(best.tolist(), scores.tolist(), strict=True)
        return [{self.name: _attribute(self.labels[index], score)} for index, score in pairs]

    def __str__(self) -> str:
        return f"{self.name} ({len(self.labels)} classes)"


@dataclass(frozen=True)
class YesOrNo:
    """An attribute for each value."""

    names: tuple[str, ...]
    logits: bool
    choices = ("yes", "no")

    def renamed(self, name: str) -> Self:
        return replace(self, names=(name,))

    def read(self, values: Array) -> list[Attributes]:
        probabilities = 1 / (1 + np.exp(-values)) if self.logits else values
        return [
            {
                name: _attribute("yes", probability) if probability > 0.5 else _attribute("no", 1 - probability)
                for name, probability in zip(self.names, row, strict=True)
            }
            for row in probabilities.tolist()
        ]

    def __str__(self) -> str:
        return f"{', '.join(self.names):.300} (yes or no)"


@dataclass(frozen=True)
class Text(_OneAttribute):
    """Greedy CTC decoding of [batch, step, class]. The score is the mean of the characters'. No text, no attribute."""

    blank: int
    logits: bool
    choices = None

    def read(self, values: Array) -> list[Attributes]:
        best = values.argmax(axis=-1)
        starts = best != self.blank
        starts[:, 1:] &= best[:, 1:] != best[:, :-1]
        return [self._spell(steps[kept]) for steps, kept in zip(values, starts, strict=True)]

    def _spell(self, characters: Array) -> Attributes:
        best, scores = _likeliest(characters, self.logits)
        text = "".join([self.labels[index] for index in best.tolist()]).strip()
        return {self.name: _attribute(text, sum(scores.tolist()) / len(scores))} if text else {}

    def __str__(self) -> str:
        return f"{self.name} (text in {len(self.labels) - 1} characters; the blank is class {self.blank})"


def unit_vectors(values: Array) -> list[list[float] | None]:
    """None for a vector of zeros, which has no direction."""
    vectors = values.astype(np.float64)
    lengths = np.sqrt((vectors * vectors).sum(axis=1))
    rows = (vectors / lengths[:, None]).round(_PLACES).tolist()
    return [row if length else None for row, length in zip(rows, lengths.tolist(), strict=True)]


def _likeliest(values: Array, logits: bool) -> tuple[Array, Array]:
    """Each row's best class, and its probability."""
    top = values.max(axis=1)
    return values.argmax(axis=1), 1 / np.exp(values - top[:, None]).sum(axis=1) if logits else top


def _attribute(label: str, score: float) -> dict[str, object]:
    return {"label": label, "score": round(min(score, 1.0), _PLACES)}  # INT8 may overshoot
