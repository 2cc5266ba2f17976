"""From an entry of `secondary` to a `Classifier`."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import openvino as ov
import openvino.opset13 as ops

from common.errors import UsageError
from infer_node.models.classifiers.choice import choose_heads
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.heads import Head
from infer_node.models.classifiers.inputs import in_colour, require_size, usual_convention
from infer_node.models.classifiers.labels import Labels, in_order, read_alphabet, read_head_labels
from infer_node.models.classifiers.metadata import read_classifier_metadata
from infer_node.models.classifiers.outputs import Output, listed, sample_outputs
from infer_node.models.classifiers.text import is_sequence, text_head, without_decoder
from infer_node.models.convention import settle_convention
from infer_node.models.family import Convention
from infer_node.models.files import catalogue
from infer_node.models.files.companions import labels_files
from infer_node.models.graph.dry_run import DryRun
from infer_node.models.graph.edits import cacheable_model
from infer_node.models.graph.inputs import fix_input, image_size
from infer_node.models.loading import WrongRole, for_batch_size, input_size, load_detector, read_model
from infer_node.openvino_errors import summarise
from infer_node.settings import ClassifierSettings, ModelSettings

_FLAG = re.compile(r"(?<= )--(mean|scale|input-size)\b")


def load_classifier(core: ov.Core, settings: ClassifierSettings, batch_size: int = 1) -> Classifier:
    """If the model cannot take that batch size, the classifier has a `fixed_batch`."""
    try:
        classifier = _Loader(core, settings).load()
    except UsageError as error:  # the code that detectors share names their flags, and here they are keys
        raise type(error)(_FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", str(error))) from None
    return for_batch_size(core, classifier, DryRun(core, classifier.model), batch_size)


class _Loader:
    def __init__(self, core: ov.Core, settings: ClassifierSettings) -> None:
        self._core, self._settings, self._path = core, settings, catalogue.locate(settings)
        self._name, exported = read_model(core, self._path, settings)
        self._metadata = metadata = read_classifier_metadata(exported, self._path)
        self._entry = entry = catalogue.entry_of(self._path, exported.friendly_name)
        if (entry and not entry.kind) or metadata.task not in ("", "classify"):
            raise self._is_a_detector()
        self._output_names = [frozenset(port.names) for port in exported.outputs]
        self._from_zoo = exported.has_rt_info("MO_version")
        cut = without_decoder(exported)
        stated = "text" if cut else entry.kind if entry else "attributes" if metadata.multi_label else None
        self._kind, self._as_trained = settings.kind or stated, cut or exported
        self._model = in_colour(self._as_trained) or self._as_trained
        if not (settings.input_size or metadata.size):
            require_size(self._model, self._name)
        fix_input(self._model, self._name, input_size(settings.input_size), metadata.size)
        self._dry_run = DryRun(core, self._model)

    def load(self) -> Classifier:
        outputs, (width, height) = self._outputs(reads_text=False), image_size(self._model)
        looks_like_text = len(outputs) == 1 and is_sequence(outputs[0]) and width >= 2 * height
        reads_text = self._kind == "text" if self._kind else looks_like_text
        heads, values = self._text_head() if reads_text else self._vector_heads(outputs)
        return Classifier(
            name=self._name,
            model=cacheable_model(values, self._model.get_parameters()),
            convention=self._convention(reads_text),
            heads=_named(self._name, heads, self._settings.name),
            embeds=len(values) > len(heads),
        )

    def _convention(self, reads_text: bool) -> Convention:
        usual = usual_convention(self._from_zoo, reads_text)
        convention = settle_convention(usual, self._as_trained, self._metadata, self._settings)
        return convention if self._model is self._as_trained else msgspec.structs.replace(convention, colour="BGR")

    def _outputs(self, reads_text: bool) -> list[Output]:
        try:
            return sample_outputs(self._dry_run, self._convention(reads_text), self._output_names)
        except RuntimeError as error:
            raise UsageError(f"{self._name} fails on a test picture: {summarise(error)}") from None

    def _vector_heads(self, outputs: list[Output]) -> tuple[list[Head], list[ov.Output]]:
        vectors = [output for output in outputs if output.is_vector]
        if len(vectors) < len(outputs) and self._loads_as_detector():
            raise self._is_a_detector()
        if not vectors:
            raise UsageError(
                f"{self._name} gives no vector of floats for a crop, but {listed(outputs)}. "
                "If it reads text, set `kind: text`"
            )
        labels = Labels() if self._kind == "embedding" else self._labels(read_head_labels)
        heads, embedding = choose_heads(self._name, vectors, labels, self._kind, self._metadata.task == "classify")
        kept = [*heads, embedding] if embedding else heads
        return list(heads.values()), [ops.reshape(each.value, [-1, each.width], False).output(0) for each in kept]

    def _text_head(self) -> tuple[list[Head], list[ov.Output]]:
        outputs = self._outputs(reads_text=True)
        if len(sequences := list(filter(is_sequence, outputs))) != 1:
            raise UsageError(
                f"text needs a score for each step and character, and {self._name} gives {listed(outputs)}"
            )
        head, value = text_head(self._name, sequences[0], self._labels(read_alphabet))
        return [head], [value]

    def _labels(self, read: Callable[[Path], Labels]) -> Labels:
        """From the user, the catalogue, the metadata or a file beside it. The user's may cover only one output."""
        known = {output: list(labels) for output, labels in self._entry.heads.items()} if self._entry else {}
        if self._settings.labels:
            given = read(Path(self._settings.labels))
            return replace(given, by_output={**known, **given.by_output})
        if known:
            return Labels("the catalogue", by_output=known)
        if self._metadata.labels:
            return Labels("the metadata", in_order(self._metadata.labels, "the metadata"))
        return read(files[0]) if len(files := labels_files(self._path)) == 1 else Labels()

    def _loads_as_detector(self) -> bool:
        try:
            load_detector(self._core, ModelSettings(model=str(self._path), input_size=self._settings.input_size))
        except UsageError:
            return False
        return True

    def _is_a_detector(self) -> WrongRole:
        return WrongRole(
            f"{self._name} is a detector, so give it as `model` or -m. A secondary model looks at one object's crop: "
            "`framebus models` lists some"
        )


def _named(model: str, heads: list[Head], name: str | None) -> tuple[Head, ...]:
    names = [each for head in heads for each in head.names]
    if twice := [each for each, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{model} has two attributes called {twice[0]!r}: give each its own name in `labels`")
    if name is None:
        return tuple(heads)
    if len(names) != 1:
        raise UsageError(f"`name` is for a model with one attribute, and {model} has {', '.join(names) or 'none':.300}")
    return (heads[0].renamed(name),)
