"""What is made of a secondary model's outputs, labels and metadata."""

import json

import numpy as np
import openvino.opset13 as ops
import pytest

from common.errors import UsageError
from testkit import synthetic
from tests.support import families
from tests.support.classifiers import (
    BLACK,
    BLUE,
    GREEN,
    RAW,
    RED,
    answers,
    labels_of,
    load,
    named,
    plain,
    softmax,
    stripes,
    text_model,
    vector_model,
    widened,
)
from tests.support.media import save

COLOURS = "red\ngreen\nblue\n"
IMAGENET = "RGB, stretched, mean 123.675,116.28,103.53, scale 58.395,57.12,57.375"


def same(logits):
    return logits


@pytest.fixture
def saved(tmp_path):
    """saved(model, {name: content}) saves a model with those files beside it."""

    def write(model, files=()):
        for name, content in dict(files).items():
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return save(model, tmp_path / "own.xml")

    return write


def yes_to(colour):
    return {name: "yes" if name == colour else "no" for name in COLOURS.split()}


@pytest.mark.parametrize(
    ("outputs", "labels", "settings", "expected"),
    [
        ({"paint": softmax}, COLOURS, {}, {"paint": "blue"}),
        ({"fc/add:0": same}, "1 red\r\n2 green\r\n3 bleu é\r\n".encode("utf-16"), {}, {"class": "bleu é"}),
        ({"logits": same}, COLOURS, {"name": "paint"}, {"paint": "blue"}),
        ({"paint": softmax}, None, {}, {"paint": "2"}),
        ({"paint": same}, None, {"kind": "classes"}, {"paint": "2"}),
        ({"age": widened(1), "paint": softmax}, None, {"kind": "classes"}, {"paint": "2"}),
        ({"out": ops.sigmoid}, COLOURS, {}, yes_to("blue")),
        ({"out": same}, COLOURS, {"kind": "attributes"}, yes_to("blue")),
        ({"paint": same, "features": widened(64)}, COLOURS, {}, {"paint": "blue"}),
    ],
)
def test_vectors_are_read_in_a_batch(saved, outputs, labels, settings, expected):
    classifier = load(saved(vector_model(**outputs), {"labels.txt": labels} if labels else {}), 2, **RAW, **settings)
    red, blue = labels_of(classifier, [plain(RED), plain(BLUE)])
    assert red != blue == expected
    assert (classifier.attribute_names, classifier.embeds, classifier.fixed_batch) == (tuple(expected), False, None)


def test_logits_score_as_their_softmax_does_and_each_output_has_its_own_labels(saved, tmp_path):
    model = vector_model(batch=4, a=softmax, b=same, c=ops.sigmoid, spare=widened(2), embedding=widened(8))
    path = saved(model, {"own.yaml": "a: [r, g, b]\nb: {0: no, 1: yes, 2: 007}\nc: [x, y, z]\n"})
    (answer,) = answers(load(path, labels=str(tmp_path / "own.yaml"), **RAW), [plain(BLUE)])
    labels = {name: attribute["label"] for name, attribute in answer.attributes.items()}
    assert labels == {"a": "b", "b": "007", "x": "no", "y": "no", "z": "yes"}
    assert answer.attributes["b"]["score"] == pytest.approx(answer.attributes["a"]["score"], abs=2e-5)
    assert (len(answer.embedding), np.linalg.norm(answer.embedding)) == (8, pytest.approx(1, abs=1e-4))


@pytest.mark.parametrize(
    ("outputs", "settings"),
    [({"out": widened(128)}, {}), ({"embedding": same}, {}), ({"logits": widened(1000)}, {"kind": "embedding"})],
)
def test_an_unlabelled_vector_is_an_embedding(saved, outputs, settings):
    classifier = load(saved(vector_model(**outputs)), **settings)
    assert (classifier.embeds, classifier.attribute_names) == (True, ())


@pytest.mark.parametrize(
    ("model", "alphabet", "expected"),
    [
        ({"layout": "TNC", "blank_first": False}, "r\rg\rb\r", "rrgb"),
        ({"layout": "NTC", "finish": softmax}, "rgb", "rrgb"),
        ({"layout": "NCT", "blank_first": False}, "r\r\ng\r\nb\r\n-\r\n", "rrgb"),
        ({"layout": "NTC", "spare": 1}, "京\n \nb\n", "京京 b"),
        ({"layout": "TNC"}, "[blank]\n<r>\ng\nb", "<r><r>gb"),
    ],
)
def test_ctc_is_decoded_in_a_batch(saved, model, alphabet, expected):
    classifier = load(saved(text_model(**model), {"alphabet.txt": alphabet}), 2, **RAW)
    word = stripes(RED, RED, BLACK, RED, GREEN, BLUE, BLUE, BLACK)
    assert labels_of(classifier, [plain(BLACK), word]) == [{}, {"plate": expected}]
    assert classifier.fixed_batch is None


@pytest.mark.parametrize(("shape", "axes"), [([1, 1, 32, 32], [2, 3]), ([-1, -1, -1, 1], [1, 2])])
def test_a_model_of_one_channel_gets_grey(saved, shape, axes):
    image = ops.parameter(shape, np.float32)
    model = named([image], bright=ops.sigmoid(ops.subtract(ops.reduce_mean(image, axes), np.float32(60))))
    classifier = load(saved(model), 3, kind="attributes", input_size="32x32", **RAW)
    found = labels_of(classifier, [plain(RED), plain(BLUE), plain(GREEN)])  # greys of 80, 43 and 137
    assert found == [{"bright": "yes"}, {"bright": "no"}, {"bright": "yes"}]


NAMES = {"0": "r", "1": "g", "2": "b"}
TIMM = {"num_classes": 3, "pretrained_cfg": {"input_size": [3, 48, 24], "mean": [0.5] * 3, "std": [0.25] * 3}}
PROCESSOR = {"size": {"shortest_edge": 40}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"metadata.yaml": {"task": "classify", "names": NAMES, "imgsz": [24, 24]}},
            "out (3 classes): 24×24 RGB, stretched, mean 0, scale 255",
        ),
        (
            {"config.json": TIMM | {"label_names": ["r", "g", "b"]}},
            "out (3 classes): 24×48 RGB, stretched, mean 127.5, scale 63.75",
        ),
        (
            {
                "config.json": {"id2label": NAMES, "problem_type": "multi_label_classification"},
                "preprocessor_config.json": PROCESSOR,
            },
            "r, g, b (yes or no): 40×40 RGB, stretched, mean 127.5, scale 127.5",
        ),
    ],
    ids=["Ultralytics", "timm", "Hugging Face"],
)
def test_metadata_gives_labels_size_and_preprocessing(saved, files, expected):
    assert str(load(saved(vector_model(size=(-1, -1), out=same), files))) == f"own gives {expected}"


def test_getis_metadata_gives_the_kind_unless_it_is_hierarchical(saved):
    facts = {"labels": "r g b", "label_ids": "1 2 3", "mean_values": "1 2 3", "scale_values": "4", "multilabel": True}
    model = families.stating(vector_model(logits=same, feature_vector=widened(64)), **facts)
    assert str(load(saved(model))) == "own gives r, g, b (yes or no): 32×32 RGB, stretched, mean 1,2,3, scale 4"
    with pytest.raises(UsageError, match="has hierarchical labels"):
        load(saved(families.stating(model, hierarchical=True)))


def test_with_only_labels_a_model_gets_imagenets_preprocessing(saved):
    assert str(load(saved(vector_model(out=same), {"own.txt": COLOURS}))).endswith(IMAGENET)


@pytest.mark.parametrize(
    ("model", "files", "settings", "message"),
    [
        (vector_model(out=same), {}, {}, r"seems to give scores, in the output out \[1, 3\]: name them with `labels`"),
        (vector_model(out=widened(1000)), {}, {}, "seems to give scores"),
        (vector_model(logits=widened(64)), {}, {}, "seems to give scores"),
        (vector_model(out=widened(64)), {"config.json": TIMM}, {}, "seems to give scores"),
        (vector_model(out=widened(5000)), {}, {}, "beyond the limit of 4096 values"),
        (vector_model(a=widened(64), b=widened(64)), {}, {}, "cannot tell what the outputs of own are"),
        (vector_model(out=same), {"labels.txt": "a\nb"}, {}, r"labels.txt has 2 labels, and own gives out \[1, 3\]"),
        (vector_model(a=same, b=softmax), {"labels.txt": COLOURS}, {}, "a list under the name of each output"),
        (vector_model(a=same), {"l.json": {"b": ["x"]}}, {"labels": "l.json"}, "labels for 'b', but the outputs"),
        (vector_model(a=same), {"l.json": {"a": ["x"]}}, {"labels": "l.json"}, "has 1 labels for the output a"),
        (vector_model(a=same), {"l.json": {"0": "x", "1": "y", "5": "z"}}, {"labels": "l.json"}, "have a gap"),
        (vector_model(out=same), {}, {"kind": "attributes"}, "need names: give them as `labels`"),
        (vector_model(out=ops.sigmoid), {"labels.txt": "a\nb\na"}, {}, "two attributes called 'a'"),
        (vector_model(a=softmax, b=softmax), {}, {"name": "x"}, "`name` is for a model with one attribute"),
        (vector_model(size=(-1, -1), out=softmax), {}, {}, "give the `input_size` that it was trained at"),
        (vector_model(out=softmax), {}, {"input_size": "big"}, "write `input_size` as WIDTHxHEIGHT"),
        (vector_model(out=softmax), {}, {"kind": "text"}, "text needs a score for each step"),
        (vector_model(out=softmax), {"config.json": {"pretrained_cfg": {}}}, {}, "metadata of .* makes no sense"),
        (text_model(), {}, {}, "give its alphabet as `labels`"),
        (text_model(), {"alphabet.txt": "abcde"}, {}, "has 5 characters, which does not fit"),
        (text_model(blank_first=False), {"alphabet.txt": "ab"}, {}, "has 2 characters, which does not fit"),
        (text_model(), {"alphabet.txt": "r\ng\nb\n \n"}, RAW, "has 'r' where own has CTC's blank"),
        (text_model(blank_first=False), {"alphabet.txt": "\nr\ng\nb"}, RAW, "has 'b' where own has CTC's blank"),
        (text_model(), {"alphabet.txt": "abc"}, {"mean": "-200", "scale": "1"}, "put the line <blank> in its alphabet"),
        (synthetic.square_finder(), {}, {}, "own is a detector, so give it as `model` or -m"),
    ],
)
def test_a_doubt_or_a_misfit_is_an_error_that_says_what_to_do(saved, monkeypatch, model, files, settings, message):
    monkeypatch.chdir((path := saved(model, files)).parent)
    with pytest.raises(UsageError, match=message):
        load(path, **settings)


@pytest.mark.parametrize("files", [{}, {"metadata.yaml": {"task": "classify", "names": NAMES}}])
def test_a_classifier_is_no_detector(saved, files):
    with pytest.raises(UsageError, match=r"own is no detector.* to --secondary"):
        families.load(saved(vector_model(out=softmax), files))
