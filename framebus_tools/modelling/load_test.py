"""A model at full load, with no decoder and no bus."""

import infer_node  # noqa: F401  (turns the telemetry off)

# isort: split
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
import openvino as ov

from common.bus.layout import Planes
from infer_node.memory.interface import Buffer
from infer_node.memory.memfd import MemfdMemory
from infer_node.models.detector import Detector
from infer_node.settings import NodeSettings
from infer_node.stage.engine import Engine
from infer_node.stage.plan import make_plan


@dataclass(frozen=True)
class Measurement:
    """`latencies` are the requests', in seconds, queueing included. `cores` is the CPU time over the wall time."""

    rate: float
    latencies: list[float]
    cores: float

    def latency_ms(self, percentile: float) -> float:
        return 1000 * float(np.percentile(self.latencies, percentile))


class LoadTest:
    """Compiles the model as the node would, but only for full batches."""

    def __init__(self, detector: Detector, settings: NodeSettings, pictures: Sequence[Planes]) -> None:
        core = ov.Core()
        plan = make_plan(core, settings).for_batch(detector.fixed_batch)
        importer = MemfdMemory(core, plan.device).importer(detector.canvas)
        self.engine, self._size = (
            Engine(replace(detector, fixed_batch=plan.batch_size), importer, plan),
            plan.batch_size,
        )
        self._buffers = [Buffer(list(map(ov.Tensor, picture.as_batch())), lambda: None) for picture in pictures]

    def run(self, requests: int, seconds: float, interval: float = 0.0) -> Measurement:
        """With an `interval`, requests start at that pace, and not as soon as they can."""
        buffers, busy = cycle(self._buffers), deque((self.engine.new_request(), 0.0) for _ in range(requests))
        for request, _ in busy:
            request.start(list(islice(buffers, self._size)))

        def turn() -> float:
            request, started = busy.popleft()
            request.wait()
            latency = time.perf_counter() - started
            if latency < interval:
                time.sleep(interval - latency)
            busy.append((request, time.perf_counter()))
            request.start(list(islice(buffers, self._size)))
            return latency

        for _ in range(2 * requests):  # the first ones are slow
            turn()
        began, cpu, latencies = time.perf_counter(), time.process_time(), list[float]()
        while time.perf_counter() - began < seconds:
            latencies += [turn() for _ in range(requests)]
        took, cpu = time.perf_counter() - began, time.process_time() - cpu
        for request, _ in busy:
            request.wait()
        return Measurement(len(latencies) * self._size / took, latencies, cpu / took)
