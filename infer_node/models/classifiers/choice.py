"""Decides what each vector that a secondary model gives is: classes, attributes, an embedding, or nothing of use."""

import re
from collections.abc import Sequence

import numpy as np

from common.errors import UsageError
from infer_node.models.classifiers.heads import Classes, Head, YesOrNo
from infer_node.models.classifiers.labels import Labels
from infer_node.models.classifiers.outputs import Output, listed

_EMBEDDING_NAME = re.compile("(?i)embed|feat|reid|descriptor")
_LOGITS_NAME = re.compile("(?i)logit|class|pred|score|prob")
_IMAGENET_WIDTHS = (1000, 1001)
_NARROWEST_EMBEDDING = 32
MAX_EMBEDDING, MAX_ATTRIBUTES = 4096, 256  # each is in every message, for every object


def choose_heads(
    model: str, outputs: Sequence[Output], labels: Labels, kind: str | None, classifies: bool
) -> tuple[dict[Output, Head], Output | None]:
    """The heads, and the embedding. `classifies` is what the metadata says."""
    if kind == "embedding":
        return {}, _embedding(model, outputs)
    labelled = _assign(model, outputs, labels)
    embedding = next((each for each in outputs if each not in labelled and "embed" in each.name.lower()), None)
    fitting = [each for each in outputs if each is not embedding and (each.width > 1 or kind == "attributes")]
    told = labelled or (fitting if kind else [])
    if chosen := [each for each in outputs if each in told or each.is_softmax]:
        heads = {
            each: _head(model, each, _name(each, len(chosen)), labelled.get(each), kind if each in told else None)
            for each in chosen
        }
        return heads, _embedding(model, [embedding]) if embedding and embedding not in heads else None
    embedding = _embedding(model, outputs)
    if not _is_surely_embedding(embedding) and (classifies or _looks_like_scores(embedding)):
        raise UsageError(
            f"{model} seems to give scores, in the output {embedding}: name them with `labels`, "
            "or set `kind` to classes (which numbers them) or embedding"
        )
    return {}, embedding


def _assign(model: str, outputs: Sequence[Output], labels: Labels) -> dict[Output, list[str]]:
    labelled = {}
    for key, own in labels.by_output.items():
        output = next((each for each in outputs if key in (each.names or {str(each.index)})), None)
        if output is None:
            raise UsageError(
                f"{labels.origin} has labels for {key!r:.60}, but the outputs of {model} are {listed(outputs)}"
            )
        if output.width != len(own):
            raise UsageError(f"{labels.origin} has {len(own)} labels for the output {output} of {model}")
        labelled[output] = own
    if not labels.plain:
        return labelled
    fitting = [each for each in outputs if each.width == len(labels.plain)]
    if len(fitting) != 1:
        advice = "give a label for each value, or set `kind: embedding`"
        if len(outputs) > 1:
            advice = "give JSON or YAML with a list under the name of each output"
        raise UsageError(
            f"{labels.origin} has {len(labels.plain)} labels, and {model} gives {listed(outputs)}: {advice}"
        )
    return labelled | {fitting[0]: labels.plain}


def _name(output: Output, heads: int) -> str:
    return output.name or ("class" if heads == 1 else f"class_{output.index}")


def _head(model: str, output: Output, name: str, labels: list[str] | None, kind: str | None) -> Head:
    independent = kind == "attributes" or (kind is None and output.last_operation == "Sigmoid")
    if not independent and output.width > 1:
        logits = not (output.is_softmax or output.last_operation == "Sigmoid")
        return Classes(name, labels or list(map(str, range(output.width))), logits)
    if labels is None and output.width > 1:
        raise UsageError(f"the attributes in the output {output} of {model} need names: give them as `labels`")
    if output.width > MAX_ATTRIBUTES:
        raise UsageError(f"the output {output} of {model} has more than the limit of {MAX_ATTRIBUTES} attributes")
    return YesOrNo(tuple(labels or [name]), logits=not output.holds_probabilities)


def _embedding(model: str, outputs: Sequence[Output]) -> Output:
    candidates = list(filter(_is_surely_embedding, outputs)) or outputs
    if len(candidates) > 1:
        raise UsageError(
            f"cannot tell what the outputs of {model} are ({listed(outputs)}): give `labels` as JSON or "
            "YAML with a list under the name of each output, or export it with one output"
        )
    if candidates[0].width > MAX_EMBEDDING:
        raise UsageError(
            f"the output {candidates[0]} of {model} is beyond the limit of {MAX_EMBEDDING} values for an embedding. "
            "If they are classes, give `labels`"
        )
    return candidates[0]


def _is_surely_embedding(output: Output) -> bool:
    normalised = not output.holds_probabilities and np.allclose(np.linalg.norm(output.vectors, axis=1), 1, atol=0.01)
    return normalised or bool(_EMBEDDING_NAME.search(output.name))


def _looks_like_scores(output: Output) -> bool:
    odd_width = output.width < _NARROWEST_EMBEDDING or output.width in _IMAGENET_WIDTHS
    return odd_width or output.last_operation in ("Sigmoid", "LogSoftmax") or bool(_LOGITS_NAME.search(output.name))
