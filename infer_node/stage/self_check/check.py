"""Runs the real model through the real memory, batches and device, and compares its results with the CPU's in f32."""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.detector import Detector
from infer_node.models.family import Array
from infer_node.openvino_errors import summarise
from infer_node.stage.engine import Engine
from infer_node.stage.plan import Plan
from infer_node.stage.self_check.comparison import Boxes, Comparison, RawOutputs, Reference

log = logging.getLogger(__name__)

_SWAPPED = 4  # pictures that are also run with U and V swapped
_SHAPES = 24


@dataclass(frozen=True)
class Fault:
    """Why a self-check failed. With `pixels`, even a trivial model sees wrong pictures, so rebuilding cannot help."""

    reason: str
    pixels: bool = False
    nan: bool = False


class SelfCheck:
    """The CPU's results are kept in `folder`. `stopwatch` runs while the device is waited for."""

    def __init__(
        self, core: ov.Core, network: Detector | Classifier, batch_size: int, folder: Path | None, stopwatch: Stopwatch
    ) -> None:
        self._core, self._network, self._stopwatch, self._batch_size = core, network, stopwatch, batch_size
        self._comparison: Comparison = Boxes(network) if isinstance(network, Detector) else RawOutputs(network)
        count = max(batch_size, self._comparison.fewest_pictures)
        self._pictures = [known_picture(network.canvas, seed) for seed in range(count)]
        outputs = [(sorted(port.names), str(port.partial_shape)) for port in network.model.outputs]
        key = hashlib.sha256(repr((outputs, network.canvas, network.convention)).encode())
        self._file = folder and folder / f"reference-{batch_size}-{key.hexdigest()[:16]}.npz"
        self._stored = self._read_reference()
        self._reference = self._stored

    def fault_of(self, engine: Engine) -> Fault | None:
        """Raises a `UsageError` if the model does not run even on a blank picture."""
        with self._stopwatch, engine.importer.imported(self._pictures[: self._batch_size]) as buffers:
            batches = [self._run(engine, buffers[:size]) for size in engine.batch_sizes]
        if not any(found is not None for batch in batches for found in batch):
            blank = Planes(*(np.zeros_like(plane) for plane in self._pictures[0]))
            with self._stopwatch, engine.importer.imported([blank]) as buffers:
                engine.run(buffers)
        if engine.plan.device != "CPU" and (reason := self._wrong_pixels(engine)):
            return Fault(reason, pixels=True)
        self._reference = self._reference or self._compute_reference()
        if engine.plan.device != "CPU" and self._comparison.is_blind(self._reference):
            log.info("%s makes little of the self-check's pictures, so that check is weaker", self._network.name)
        fault = self._compare(batches, self._reference)
        if fault and self._reference is self._stored:  # a family plug-in, for one, may have changed since
            self._reference = self._compute_reference()
            return self._compare(batches, self._reference)
        return fault

    def _run(self, engine: Engine, buffers: Sequence[Buffer]) -> list[Array | None]:
        try:
            return self._comparison.read(engine.run(buffers), len(buffers))
        except Exception as error:  # a model or a family plug-in that fails on some pictures costs only those frames
            log.info("on the self-check's pictures: %s", summarise(str(error) or repr(error)))
            return [None] * len(buffers)

    def _compare(self, batches: list[list[Array | None]], reference: Reference) -> Fault | None:
        pairs = (pair for batch in batches for pair in zip(batch, reference.places, strict=False))
        if any(got is None and expected is not None for got, expected in pairs):
            return Fault("it fails, or gives NaN or infinity", nan=True)
        reasons = (self._comparison.mismatch(batch, reference) for batch in batches)
        return next((Fault(reason) for reason in reasons if reason), None)

    def _wrong_pixels(self, engine: Engine) -> str | None:
        """Checks the pixels with a trivial model, since the real one may react too little to show wrong ones."""
        try:
            with self._stopwatch:
                probe.verify(engine.importer, engine.plan.batch_size)
        except FramebusError as error:
            return str(error)
        return None

    def _compute_reference(self) -> Reference:
        """Never from the cache: OpenVINO stores some INT8 models wrongly."""
        plan = Plan("CPU", self._network.fixed_batch or 1, 0.0, 1, {"PERFORMANCE_HINT": "LATENCY"})
        importer = MemfdMemory(self._core, "CPU").importer(self._network.canvas)
        engine = Engine(self._network, importer, plan.in_f32().uncached())
        with importer.imported([*self._pictures, *map(_swap_u_and_v, self._pictures[:_SWAPPED])]) as buffers:
            found = [self._run(engine, [buffer])[0] for buffer in buffers]
        if self._file:
            with suppress(OSError):
                np.savez(self._file, *(np.nan if each is None else each for each in found))
        return self._split(found)

    def _read_reference(self) -> Reference | None:
        if not self._file:
            return None
        try:
            with np.load(self._file) as tables:
                return self._split([rows if rows.ndim else None for rows in tables.values()])
        except Exception:  # there is none, or a full disk has cut it short
            return None

    def _split(self, found: list[Array | None]) -> Reference:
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
