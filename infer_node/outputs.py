"""Reads a finished batch's outputs into its frames and views, and reports what has failed."""

import logging
import time
from typing import Any

from infer_node.bus.connection import Connection, Frame
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.detections import Detections
from infer_node.models.detector import Detector
from infer_node.openvino_errors import summarise
from infer_node.stage.requests import Batch
from infer_node.stage.stage import Stage
from infer_node.views.lane import View

log = logging.getLogger(__name__)

_ERROR_LOG_SECONDS = 60.0
_NAN = "a model may overflow in 16 bits, so try --precision f32. If that does not help, check --mean and --scale"

Item = Frame | View


def connection_of(item: Item) -> Connection:
    return item.connection if isinstance(item, Frame) else item.lane.owner


def read_outputs(stage: Stage[Any], batch: Batch[Item]) -> None:
    """Sets the batch's `results`, or its `error`.

    It changes nothing else, so a stage's waiter thread may call it. That is done for masks, which would delay the loop.
    """
    if batch.error is not None:
        return
    try:
        read = _answers if isinstance(stage.network, Classifier) else _detections
        batch.results = read(stage.network, batch)
    except Exception as error:  # a family plug-in may raise anything, and other models' cameras must go on
        reader = f"the family {stage.network.family.name}" if isinstance(stage.network, Detector) else "framebus"
        batch.error = f"{reader} cannot read its outputs: {error!r}"


def note_failures(stage: Stage[Any], batch: Batch[Item]) -> None:
    """Counts the stage's failures for the health check, and logs at most one a minute."""
    name, failed = stage.network.name, [item for item, result in batch.outcomes() if result is None]
    stage.failures_in_a_row = stage.failures_in_a_row + 1 if len(failed) == len(batch.frames) else 0
    if failed and (now := time.monotonic()) > stage.error_logged_at + _ERROR_LOG_SECONDS:
        stage.error_logged_at = now
        if batch.error is None:
            what, cause = f"{name} gives NaN for channel {connection_of(failed[0]).channel.name}", _NAN
        else:
            what, cause = f"a batch of {name} failed", summarise(batch.error)
        cost = "a camera's objects lack its answers, and a file's" if isinstance(stage.network, Classifier) else "those"
        log.error("%s, and %s frames count as errors: %s", what, cost, cause)


def _answers(classifier: Classifier, batch: Batch[Item]) -> list[Any]:
    return classifier.answer(batch.outputs, len(batch.frames))


def _detections(detector: Detector, batch: Batch[Item]) -> list[Any]:
    detections = detector.detect(batch.outputs, [connection_of(item).analysis.filter for item in batch.frames])
    return [
        None if found is None else _in_source(found, item).with_masks()
        for item, found in zip(batch.frames, detections, strict=True)
    ]


def _in_source(found: Detections, item: Item) -> Detections:
    """Maps boxes to the source's pixels. For a frame with tiles, `ignore` is applied later, after the merge."""
    if isinstance(item, View):
        assert item.rect
        return found.to_source(item.lane.stage.importer.canvas, item.rect, item.region)
    ready, analysis = item.ready, item.connection.analysis
    placed = found.to_source(analysis.stage.importer.canvas, ready.rect, ready.part)
    return placed if ready.tiles else placed.outside(analysis.settings.ignore, ready.width, ready.height)
