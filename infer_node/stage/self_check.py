"""Runs the real model through the real memory, batches and device, and compares its boxes with the CPU's in f32."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import openvino as ov

from common.bus.layout import Planes
from common.errors import FramebusError
from common.geometry import Canvas
from common.process.clock import Stopwatch
from infer_node.memory import probe
from infer_node.memory.interface import Buffer
from infer_node.memory.memfd import MemfdMemory
from infer_node.models.detections import Detections
from infer_node.models.detector import Detector
from infer_node.models.filter import Filter
from infer_node.openvino_errors import summarise
from infer_node.stage.disagreement import Reference, find_mismatch
from infer_node.stage.engine import Engine
from infer_node.stage.plan import Plan

log = logging.getLogger(__name__)

_CANDIDATES = Filter(threshold=0.001, max_objects=100)  # the pictures show no object, so the scores are low
_WITH_TWINS = 4
_PLACES_AGAIN = 2  # enough to find a cached model that is wrong, however slow a whole batch is
_SHAPES = 24


@dataclass(frozen=True)
class Fault:
    """With `pixels`, not even a trivial model sees the right pictures, so no other build of this one will."""

    reason: str
    pixels: bool = False
    nan: bool = False


class SelfCheck:
    """The CPU's boxes are kept in `folder`. `stopwatch` runs while the device is waited for."""

    def __init__(
        self, core: ov.Core, detector: Detector, batch_size: int, folder: Path | None, stopwatch: Stopwatch
    ) -> None:
        self._core, self._detector, self._stopwatch = core, replace(detector, nms_iou=None), stopwatch
        self._pictures = [known_picture(detector.canvas, seed) for seed in range(batch_size)]
        key = hashlib.sha256(repr((detector.signature.outputs, detector.canvas, detector.convention)).encode())
        self._file = folder and folder / f"reference-{batch_size}-{key.hexdigest()[:16]}.npz"
        self._stored = self._read_reference()
        self._reference = self._stored

    def fault_of(self, engine: Engine) -> Fault | None:
        """Raises a `UsageError` if the model does not run even on a blank picture."""
        mark = self._pass_mark(engine)
        places = _PLACES_AGAIN if mark and engine.from_cache and mark.exists() else len(self._pictures)
        fault = self._fault_of(engine, places)
        if mark and not fault:
            with suppress(OSError):
                mark.touch()
        return fault

    def _pass_mark(self, engine: Engine) -> Path | None:
        """A file that tells that a whole batch has passed. On the CPU that holds until OpenVINO changes."""
        if not self._file or engine.plan.device != "CPU" or self._detector.fixed_batch:
            return None
        build = ov.get_version(), self._core.get_property("CPU", "FULL_DEVICE_NAME"), engine.plan.properties
        return self._file.with_suffix(f".{hashlib.sha256(repr(build).encode()).hexdigest()[:16]}.passed")

    def _fault_of(self, engine: Engine, places: int) -> Fault | None:
        with self._stopwatch, engine.importer.imported(self._pictures[:places]) as buffers:
            batches = [self._detect(engine, buffers[:size]) for size in engine.batch_sizes]
        if not any(found is not None for batch in batches for found in batch):
            blank = Planes(*(np.zeros_like(plane) for plane in self._pictures[0]))
            with self._stopwatch, engine.importer.imported([blank]) as buffers:
                engine.run(buffers)
        if engine.plan.device != "CPU" and (reason := self._wrong_pixels(engine)):
            return Fault(reason, pixels=True)
        self._reference = self._reference or self._compute_reference()
        if engine.plan.device != "CPU" and not any(self._reference.places):
            log.info("%s finds nothing in the self-check's pictures, so that check is weaker", self._detector.name)
        fault = _compare(batches, self._reference)
        if fault and self._reference is self._stored:  # a family plug-in, for one, may have changed since
            self._reference = self._compute_reference()
            return _compare(batches, self._reference)
        return fault

    def _detect(self, engine: Engine, buffers: Sequence[Buffer]) -> list[Detections | None]:
        try:
            return self._detector.detect(engine.run(buffers), [_CANDIDATES] * len(buffers))
        except Exception as error:  # a model or a family plug-in that fails on some pictures costs only those frames
            log.info("on the self-check's pictures: %s", summarise(str(error) or repr(error)))
            return [None] * len(buffers)

    def _wrong_pixels(self, engine: Engine) -> str | None:
        """This also covers a model that makes too little of the pictures to show that they are spoilt."""
        try:
            with self._stopwatch:
                probe.verify(engine.importer, engine.plan.batch_size)
        except FramebusError as error:
            return str(error)
        return None

    def _compute_reference(self) -> Reference:
        """Never from the cache: OpenVINO stores some INT8 models wrongly."""
        plan = Plan("CPU", self._detector.fixed_batch or 1, 0.0, 1, {"PERFORMANCE_HINT": "LATENCY"})
        importer = MemfdMemory(self._core, "CPU").importer(self._detector.canvas)
        engine = Engine(self._detector, importer, plan.in_f32().uncached())
        with importer.imported([*self._pictures, *map(_swap_u_and_v, self._pictures[:_WITH_TWINS])]) as buffers:
            found = [self._detect(engine, [buffer])[0] for buffer in buffers]
        if self._file:
            with suppress(OSError):
                np.savez(self._file, *(np.nan if each is None else each.to_rows() for each in found))
        return self._split(found)

    def _read_reference(self) -> Reference | None:
        if not self._file:
            return None
        try:
            with np.load(self._file) as tables:
                return self._split([Detections.from_rows(rows) if rows.ndim else None for rows in tables.values()])
        except Exception:  # there is none, or a full disk has cut it short
            return None

    def _split(self, found: list[Detections | None]) -> Reference:
        return Reference(found[: len(self._pictures)], found[len(self._pictures) :])


def known_picture(canvas: Canvas, seed: int) -> Planes:
    """Coloured ovals and boxes. Nearly every detector has weak candidates in them, which differ with the seed."""
    random = np.random.default_rng(seed)
    yuv = np.empty((canvas.height, canvas.width, 3), np.uint8)
    yuv[:] = random.uniform((50, 100, 100), (110, 156, 156))
    ys, xs = np.linspace(0, 1, canvas.height)[:, None], np.linspace(0, 1, canvas.width)
    for _ in range(_SHAPES):
        (x, y), (width, height), power = random.random(2), random.uniform(0.02, 0.16, 2), random.choice([2, 8])
        rows = slice(*np.searchsorted(ys[:, 0], (y - height, y + height)))
        inside = ((xs - x) / width) ** power < 1 - ((ys[rows] - y) / height) ** power
        yuv[rows][inside] = random.uniform((20, 40, 40), (230, 216, 216))
    return Planes(yuv[..., 0].copy(), yuv[::2, ::2, 1:].reshape(-1, canvas.width))


def _swap_u_and_v(picture: Planes) -> Planes:
    return Planes(picture.y, picture.uv.reshape(-1, 2)[:, ::-1].reshape(picture.uv.shape))


def _compare(batches: list[list[Detections | None]], reference: Reference) -> Fault | None:
    for batch in batches:
        if any(got is None and expected is not None for got, expected in zip(batch, reference.places, strict=False)):
            return Fault("it fails, or gives NaN or infinity", nan=True)
    return next((Fault(reason) for batch in batches if (reason := find_mismatch(batch, reference))), None)
