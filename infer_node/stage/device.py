"""What all stages share: OpenVINO's core, the device, and the kind of memory with its VA context."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

import openvino as ov

from common.errors import FramebusError
from common.geometry import Canvas
from common.process.clock import Stopwatch
from common.process.isolated import call_isolated
from infer_node.memory.choice import open_memory
from infer_node.memory.interface import Importer, Memory
from infer_node.memory.memfd import MemfdMemory
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.classifiers.loading import load_classifier
from infer_node.models.detector import Detector
from infer_node.models.loading import load_detector
from infer_node.settings import ClassifierSettings, ModelSettings, NodeSettings
from infer_node.stage.cache import model_cache
from infer_node.stage.plan import Plan, make_plan, on_nvidia, plan_for_crops
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import Scheduler
from infer_node.stage.self_check.check import SelfCheck
from infer_node.stage.self_check.fallback import Route, checked_engine
from infer_node.stage.stage import Stage

log = logging.getLogger(__name__)

_COMPILE_SECONDS = 900.0


class Device:
    """Close every stage before the device. `checking` runs while a self-check waits for the device."""

    def __init__(self, settings: NodeSettings) -> None:
        self._settings, self._core, self._stack = settings, ov.Core(), ExitStack()
        self._core.set_property({"ENABLE_MMAP": False})  # or overwriting a model's file would change the running model
        self._plan = make_plan(self._core, settings)
        self._memory: Memory | None = None
        self.on_nvidia, self.checking = on_nvidia(self._core, self._plan.device), Stopwatch()

    def open_stage(self, model: ModelSettings) -> Stage[Any]:
        """Load, compile and check a model, which may take minutes. Other stages can run meanwhile.

        The stage holds a `Classifier` if it is given `ClassifierSettings`, and otherwise a `Detector`.
        """
        with model_cache(self._core, self._settings.cache, model) as folder:
            network, plan = self._load(model)
            log.info("%s", network)
            plan, importer = plan.for_batch(network.fixed_batch), self.importer(network.canvas)
            check = SelfCheck(self._core, network, plan.batch_size, folder, self.checking)
            others = self._fallbacks(importer, plan, network.fixed_batch)
            engine, warning = checked_engine(network, check, (importer, plan), others)
        plan, on_cpu = engine.plan, engine.plan.device == "CPU"
        short_sizes = engine.batch_sizes[:-1] if on_cpu else []  # where padding costs full price
        scheduler: Scheduler[Any] = Scheduler(plan.batch_size, engine.requests, plan.batch_wait, short_sizes)
        requests: RequestPool[Any] = RequestPool([engine.new_request() for _ in range(engine.requests)])
        return Stage(network, engine.importer, scheduler, requests, str(engine), warning, on_cpu)

    def compile_ahead(self, model: ModelSettings) -> None:
        """NVIDIA's driver runs none of a process's inferences while it compiles. So another process fills the cache."""
        if self.on_nvidia:
            with suppress(FramebusError):  # `open_stage` will say it
                call_isolated(_COMPILE_SECONDS, _fill_cache, self._settings, model)

    def importer(self, canvas: Canvas) -> Importer:
        """The kind of memory is chosen with the first model, because the DMA-BUF probe needs a canvas."""
        if self._memory is None:
            self._memory = self._stack.enter_context(open_memory(self._core, self._plan.device, canvas, self._settings))
        return self._memory.importer(canvas)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _load(self, model: ModelSettings) -> tuple[Detector | Classifier, Plan]:
        if isinstance(model, ClassifierSettings):
            plan = plan_for_crops(self._plan, self._settings)
            return load_classifier(self._core, model, plan.batch_size), plan
        return load_detector(self._core, model, self._plan.batch_size), self._plan

    def _fallbacks(self, importer: Importer, plan: Plan, fixed_batch: int | None) -> Iterator[Route]:
        if self._settings.frames != "auto":
            return
        render_node = importer.memory.render_node
        if importer.memory.kind != "memfd":
            yield MemfdMemory(self._core, plan.device, render_node).importer(importer.canvas), plan
        if plan.device != "CPU" or plan.batch_size != (fixed_batch or 1):
            cpu = make_plan(self._core, replace(self._settings, device="CPU", streams=None))
            cpu = replace(cpu, batch_size=fixed_batch or 1)
            yield MemfdMemory(self._core, "CPU", render_node).importer(importer.canvas), cpu


def _fill_cache(settings: NodeSettings, model: ModelSettings) -> None:
    with Device(settings) as device:
        device.open_stage(model).close()
