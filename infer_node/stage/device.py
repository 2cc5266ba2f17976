"""What all stages share: OpenVINO's core, the device, and the kind of memory with its VA context."""

import logging
from contextlib import ExitStack
from typing import Any, Self

import openvino as ov

from common.geometry import Canvas
from infer_node.memory.choice import open_memory
from infer_node.memory.interface import Importer, Memory
from infer_node.models.loading import load_detector
from infer_node.settings import ModelSettings, NodeSettings
from infer_node.stage.engine import Engine
from infer_node.stage.plan import make_plan, on_nvidia
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import Scheduler
from infer_node.stage.stage import Stage

log = logging.getLogger(__name__)


class Device:
    """Close every stage before the device."""

    def __init__(self, settings: NodeSettings) -> None:
        self._settings, self._core, self._stack = settings, ov.Core(), ExitStack()
        self._core.set_property({"ENABLE_MMAP": False})  # or overwriting a model's file would change the running model
        self._plan = make_plan(self._core, settings)
        self._memory: Memory | None = None
        self.on_nvidia = on_nvidia(self._core, self._plan.device)

    def open_stage(self, model: ModelSettings, warm_up: bool = False) -> Stage:
        """Load and compile a model, which may take minutes. Other stages can run meanwhile."""
        detector = load_detector(self._core, model, self._plan.batch_size)
        log.info("%s", detector)
        plan, importer = self._plan.for_batch(detector.fixed_batch), self.importer(detector.canvas)
        engine = Engine(detector, importer, plan)
        if warm_up:
            engine.warm_up()
        scheduler: Scheduler[Any] = Scheduler(plan.batch_size, engine.requests, plan.batch_wait)
        requests: RequestPool[Any] = RequestPool([engine.new_request() for _ in range(engine.requests)])
        return Stage(detector, importer, scheduler, requests, str(engine))

    def importer(self, canvas: Canvas) -> Importer:
        """The kind of memory is chosen with the first model, because the DMA-BUF probe needs a canvas."""
        if self._memory is None:
            self._memory = self._stack.enter_context(open_memory(self._core, self._plan.device, canvas, self._settings))
        return self._memory.importer(canvas)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
