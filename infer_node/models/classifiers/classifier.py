"""A secondary model, together with how its outputs are read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from infer_node.models.classifiers.heads import Attributes, Head, unit_vectors
from infer_node.models.network import Network, Outputs


class Answer(NamedTuple):
    """What one crop adds to its object, in wire form."""

    attributes: Attributes
    embedding: list[float] | None


@dataclass(frozen=True, kw_only=True)
class Classifier(Network):
    """The model has an output for each head, in order, and then the embedding, if it `embeds`."""

    heads: tuple[Head, ...]
    embeds: bool

    @property
    def attribute_names(self) -> tuple[str, ...]:
        return tuple(name for head in self.heads for name in head.names)

    def answer(self, outputs: Outputs, count: int) -> list[Answer | None]:
        """For each of the first `count` images, or None if it has NaN or infinity. Further ones are padding."""
        attributes: list[Attributes] = [{} for _ in range(count)]
        with np.errstate(all="ignore"):
            for head, output in zip(self.heads, outputs, strict=False):
                for own, more in zip(attributes, head.read(output[:count]), strict=True):
                    own.update(more)
            embeddings = unit_vectors(outputs[len(self.heads)][:count]) if self.embeds else [None] * count
        answers: list[Answer | None] = list(map(Answer, attributes, embeddings))
        for output in outputs:
            if not (finite := np.isfinite(output[:count])).all():
                answers = [answer if own.all() else None for answer, own in zip(answers, finite, strict=True)]
        return answers

    def __str__(self) -> str:
        embedding = [f"an embedding of {self.model.outputs[-1].partial_shape[1]}"] if self.embeds else []
        return f"{self.name} gives {', '.join([*map(str, self.heads), *embedding])}: {self.input_description}"
