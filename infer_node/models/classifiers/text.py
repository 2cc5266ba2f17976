"""Sets a CTC model up: which axis is which, which class is the blank, and what the others spell."""

import re

import numpy as np
import openvino as ov
import openvino.opset13 as ops

from common.errors import UsageError
from infer_node.models.classifiers.heads import Text
from infer_node.models.classifiers.labels import Labels
from infer_node.models.classifiers.outputs import Output, are_probabilities
from infer_node.models.family import Array
from infer_node.models.graph.edits import cacheable_model

_BLANK = re.compile(r"(?i)[<\[(]?(ctc)?_?blank[>\])]?")
_LEAST_BLANKS = 0.25  # of the steps, in pictures that show no text


def without_decoder(model: ov.Model) -> ov.Model | None:
    """Cuts off a CTC decoder, which gives no score and needs an input of lengths. None if there is none."""
    for node in model.get_ops():
        merges = any(value for key, value in node.get_attributes().items() if key.endswith("merge_repeated"))
        if node.get_type_name().startswith("CTCGreedyDecoder") and merges:
            images = [port for port in model.get_parameters() if len(port.partial_shape) == 4]
            return cacheable_model([node.input_value(0)], images)
    return None


def is_sequence(output: Output) -> bool:
    sides = [side for side in output.shape if side > 1]
    return len(sides) == 2 + (output.batch > 1) and len(output.shape) > 2 and output.batch in output.shape


def text_head(model: str, output: Output, labels: Labels) -> tuple[Text, ov.Output]:
    """Also returns the output as [batch, step, class]."""
    alphabet = labels.plain or next(reversed(list(labels.by_output.values())), [])
    if not alphabet:
        raise UsageError(f"{model} seems to read text, with the output {output}: give its alphabet as `labels`")
    batch_axis = output.shape.index(output.batch)
    axes = [axis for axis, side in enumerate(output.shape) if side > 1 and axis != batch_axis]
    fitting = [axis for axis in axes if 0 <= output.shape[axis] - len(alphabet) <= 2]
    misfit = UsageError(
        f"{labels.origin} has {len(alphabet)} characters, which does not fit the output {output} of {model}: "
        "list a character for each class, with or without the blank"
    )
    if not fitting:
        raise misfit
    axes.sort(key=lambda axis: axis == fitting[-1])
    order = [batch_axis, *axes, *(axis for axis in range(len(output.shape)) if axis not in (batch_axis, *axes))]
    steps, classes = (output.shape[axis] for axis in axes)
    samples = output.samples.transpose(0, *np.add(order, 1)).reshape(-1, classes)
    stated = [index for index, character in enumerate(alphabet) if _BLANK.fullmatch(character)]
    blank, characters = stated[0] if stated else _blank(model, samples), list(alphabet)
    if len(characters) < classes and not stated:
        characters.insert(blank, "")
    elif not stated and len(spelled := characters[blank]) == 1 and spelled.isalnum():
        raise UsageError(
            f"{labels.origin} has {spelled!r} where {model} has CTC's blank, so it would misread: "
            "delete the line that is too many, or put the line <blank> in the blank's place"
        )
    if len(characters) < classes and blank == 0:  # PaddleOCR adds this to its alphabet
        characters.append(" ")
    if len(characters) != classes:
        raise misfit
    value = ops.reshape(ops.transpose(output.value, order), [-1, steps, classes], False).output(0)
    return Text(output.name or "text", characters, blank, logits=not are_probabilities(samples)), value


def _blank(model: str, samples: Array) -> int:
    """The first class or the last, whichever wins the steps in which there is nothing to read."""
    shares = np.bincount(samples.argmax(axis=1), minlength=samples.shape[1]) / len(samples)
    blank = 0 if shares[0] > shares[-1] else len(shares) - 1
    if shares[blank] < _LEAST_BLANKS:
        raise UsageError(f"cannot tell which class of {model} is CTC's blank: put the line <blank> in its alphabet")
    return blank
