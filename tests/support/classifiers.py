"""Small secondary models whose answers follow from a crop's colours, and a way to run any of them as the node does."""

import av
import numpy as np
import openvino as ov
import openvino.opset13 as ops

from decoder_node.picture.fitting import Fitter
from infer_node.models.classifiers.loading import load_classifier
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import ClassifierSettings

RAW = {"colour_order": "rgb", "mean": "0", "scale": "1"}
RED, GREEN, BLUE, BLACK = (220, 20, 20), (20, 220, 20), (20, 20, 220), (0, 0, 0)


def plain(colour):
    return np.full((32, 32, 3), colour, np.uint8)


def stripes(*colours):
    return np.hstack([plain(colour) for colour in colours])


def vector_model(size=(32, 32), batch=1, **outputs):
    """Each output is a function of [batch, 3] logits: the mean of each channel, less 100, over 40."""
    image = ops.parameter([batch, 3, *size[::-1]], np.float32)
    logits = ops.add(
        ops.matmul(ops.reduce_mean(image, [2, 3]), np.eye(3, dtype="f") / 40, False, False), np.float32(-2.5)
    )
    return named([image], **{name: make(logits) for name, make in outputs.items()})


def widened(width):
    weights = np.random.default_rng(0).normal(size=(3, width)).astype("f")
    return lambda logits: ops.matmul(logits, weights, False, False)


def softmax(logits):
    return ops.softmax(logits, -1)


def text_model(layout="TNC", blank_first=True, spare=0, finish=lambda scores: scores):
    """Each of eight stripes spells r, g or b if that channel is bright, or else the blank. No `spare` class wins."""
    image = ops.parameter([1, 3, 16, 128], np.float32)
    columns = ops.reduce_mean(ops.reshape(ops.reduce_mean(image, [2]), [1, 3, 8, 16], False), [3])
    letters = np.eye(3, 3 + spare, dtype="f") / 10
    weights = np.insert(letters, 0 if blank_first else 3 + spare, 0, axis=1)
    bias = np.insert(np.zeros(3 + spare, "f"), 0 if blank_first else 3 + spare, 15)
    scores = finish(ops.add(ops.matmul(columns, weights, True, False), bias))
    sides = {"N": 1, "T": 8, "C": 4 + spare}
    ordered = ops.transpose(scores, ["NTC".index(axis) for axis in layout])
    return named([image], plate=ops.reshape(ordered, [sides[axis] for axis in layout], False))


def named(parameters, **outputs):
    for name, node in outputs.items():
        node.output(0).set_names({name})
    return ov.Model(list(outputs.values()), parameters)


def load(model, batch_size=1, **settings):
    return load_classifier(ov.Core(), ClassifierSettings(model=str(model), **settings), batch_size)


def answers(classifier, pictures):
    """What the node would make of one batch of RGB crops."""
    model = for_nv12(classifier, ov.Dimension(len(pictures)), None)
    compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    frames = (av.VideoFrame.from_ndarray(np.ascontiguousarray(picture)) for picture in pictures)
    fitted = [Fitter().fit(frame, 1, classifier.canvas)[0].arrays().as_batch() for frame in frames]
    planes = [np.concatenate(each) for each in zip(*fitted, strict=True)]
    return classifier.answer(list(compiled(planes).to_tuple()), len(pictures))


def labels_of(classifier, pictures):
    return [
        {name: each["label"] for name, each in answer.attributes.items()} for answer in answers(classifier, pictures)
    ]
