"""From an entry of `secondary` to a `Classifier`."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import openvino as ov
import openvino.opset13 as ops

from common.errors import UsageError
from infer_node.models import batching, catalogue
from infer_node.models.classifiers.choice import choose_heads
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.heads import Head
from infer_node.models.classifiers.inputs import in_colour, require_size, usual_convention
from infer_node.models.classifiers.labels import Labels, in_order, read_alphabet, read_head_labels
from infer_node.models.classifiers.outputs import Output
from infer_node.models.classifiers.text import is_sequence, text_head, without_decoder
from infer_node.models.companions import labels_files
from infer_node.models.convention import settle_convention
from infer_node.models.family import Convention
from infer_node.models.graphs import cacheable_model
from infer_node.models.inputs import batch_size_of, fix_input, image_size
from infer_node.models.loading import input_size, load_detector, read_model
from infer_node.models.metadata import Metadata, read_metadata
from infer_node.models.trial import Trial
from infer_node.openvino_errors import summarise
from infer_node.settings import ClassifierSettings, ModelSettings


def load_classifier(core: ov.Core, settings: ClassifierSettings, batch_size: int = 1) -> Classifier:
    """If the model cannot take that batch size, the classifier has a `fixed_batch`."""
    try:
        classifier = _load(core, settings)
    except UsageError as error:  # the code that detectors share names their flags, and these are keys
        message = re.sub(
            r"(?<= )--(mean|scale|input-size)\b", lambda flag: f"`{flag[1].replace('-', '_')}`", str(error)
        )
        raise UsageError(message) from None
    own = batch_size_of(classifier.model)
    if batch_size == own == 1:
        return classifier
    if mended := batching.batchable(core, Trial(core, classifier.model), classifier.convention):
        return replace(classifier, model=mended)
    return replace(classifier, fixed_batch=own)


def _load(core: ov.Core, settings: ClassifierSettings) -> Classifier:
    path = catalogue.locate(settings)
    name, original = read_model(core, path, settings)
    metadata, entry = read_metadata(original, path), catalogue.entry_of(path, original.friendly_name)
    if (entry and not entry.kind) or metadata.task not in ("", "classify"):
        raise _is_a_detector(name)
    names, from_zoo = [frozenset(port.names) for port in original.outputs], original.has_rt_info("MO_version")
    cut = without_decoder(original)
    as_trained = cut or original
    model = in_colour(as_trained) or as_trained
    if not (settings.input_size or metadata.size):
        require_size(model, name)
    fix_input(model, name, input_size(settings.input_size), metadata.size)
    trial = Trial(core, model)

    def try_as(reads_text: bool) -> tuple[Convention, list[Output]]:
        convention = settle_convention(usual_convention(from_zoo, reads_text), as_trained, metadata, settings)
        if model is not as_trained:
            convention = msgspec.structs.replace(convention, colour="BGR")
        return convention, _outputs(trial, name, convention, names)

    kind = settings.kind or ("text" if cut else entry.kind if entry else "attributes" if metadata.multi_label else None)
    convention, outputs = try_as(reads_text=False)
    width, height = image_size(model)
    if kind == "text" or (kind is None and len(outputs) == 1 and is_sequence(outputs[0]) and width >= 2 * height):
        convention, outputs = try_as(reads_text=True)
        labels = _labels(path, settings, metadata, entry, text=True)
        heads, values = _text_head(name, outputs, labels)
    else:
        vectors = [output for output in outputs if output.is_vector]
        if len(vectors) < len(outputs):
            _refuse_detector(core, name, settings)
        if not vectors:
            raise UsageError(
                f"{name} gives no vector of floats for a crop, but {', '.join(map(str, outputs)):.300}. "
                "If it reads text, set `kind: text`"
            )
        labels = Labels() if kind == "embedding" else _labels(path, settings, metadata, entry, text=False)
        chosen, embedding = choose_heads(name, vectors, labels, kind, classifies=metadata.task == "classify")
        heads = list(chosen.values())
        values = [ops.reshape(each.value, [-1, each.width], False).output(0) for each in [*chosen, embedding] if each]
    return Classifier(
        name=name,
        model=cacheable_model(values, model.get_parameters()),
        convention=convention,
        heads=_named(name, heads, settings.name),
        embeds=len(values) > len(heads),
    )


def _outputs(trial: Trial, name: str, convention: Convention, names: list[frozenset[str]]) -> list[Output]:
    try:
        runs = [trial.run_alone(picture) for picture in trial.pictures(convention)]
    except RuntimeError as error:
        raise UsageError(f"{name} fails on a trial picture: {summarise(error)}") from None
    outputs, batch = [], batch_size_of(trial.model)
    for index, result in enumerate(trial.model.get_results()):
        samples = [run[index] for run in runs if run[index].shape == runs[0][index].shape]
        samples = [sample for sample in samples if np.isfinite(sample).all()] or samples
        outputs.append(Output(index, names[index], result.input_value(0), np.stack(samples), batch))
    return outputs


def _labels(
    path: Path, settings: ClassifierSettings, metadata: Metadata, entry: catalogue.Entry | None, text: bool
) -> Labels:
    read = read_alphabet if text else read_head_labels
    known = {output: list(labels) for output, labels in entry.heads.items()} if entry else {}
    if settings.labels:
        given = read(Path(settings.labels))
        return given if text else replace(given, by_output=known | dict(given.by_output))
    if known:
        return Labels("the catalogue", by_output=known)
    if metadata.labels:
        return Labels("its metadata", in_order(metadata.labels, "its metadata"))
    return read(files[0]) if len(files := labels_files(path)) == 1 else Labels()


def _text_head(name: str, outputs: list[Output], labels: Labels) -> tuple[list[Head], list[ov.Output]]:
    if len(sequences := list(filter(is_sequence, outputs))) != 1:
        listed = ", ".join(map(str, outputs))
        raise UsageError(f"text needs one output of scores for each step and character, and {name} gives {listed:.300}")
    head, value = text_head(name, sequences[0], sequences[0].name or "text", labels)
    return [head], [value]


def _named(model: str, heads: list[Head], name: str | None) -> tuple[Head, ...]:
    names = [each for head in heads for each in head.names]
    if twice := [each for each, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{model} has two attributes called {twice[0]!r}: give each its own name in `labels`")
    if name is None:
        return tuple(heads)
    if len(names) != 1:
        raise UsageError(f"`name` is for a model with one attribute, and {model} has {', '.join(names) or 'none':.300}")
    return (heads[0].renamed(name),)


def _refuse_detector(core: ov.Core, name: str, settings: ClassifierSettings) -> None:
    detector = None
    with suppress(UsageError):
        detector = load_detector(core, ModelSettings(model=str(catalogue.locate(settings))))
    if detector:
        raise _is_a_detector(name)


def _is_a_detector(name: str) -> UsageError:
    return UsageError(
        f"{name} is a detector, so give it as `model` or -m. A secondary model classifies one object's crop: "
        "`framebus models` lists some"
    )
