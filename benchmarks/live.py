"""The latency of live results, on an idle node and on an overloaded one."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import Literal

import numpy as np
import openvino as ov

from benchmarks.broadcast import Broadcast, flv_clip
from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import Period, framebus, watch
from benchmarks.rows import NoAnswer, Row, answered, interleaved
from decoder_node.settings import DecoderSettings
from framebus import Subscriber
from framebus_tools.modelling.load_test import LoadTest
from framebus_tools.modelling.sampling import sample
from infer_node.models.loading import load_detector
from infer_node.settings import NodeSettings


def latency(config: BenchmarkConfig) -> Iterator[Row]:
    clip, seconds, endpoint = config.clip("360p"), 3 * config.seconds, f"ipc://{config.folder}/out"
    load_test = _load_test(config, mode="latency")

    def through_the_bus() -> float:
        options = "-m", config.model(), "--mode", "latency", "--publish", endpoint, "--format", "none"
        with (
            Broadcast([flv_clip(clip)]) as cameras,
            subprocess.Popen(framebus(cameras.addresses, *options), stderr=subprocess.DEVNULL) as run,
            Subscriber(endpoint) as frames,
        ):
            try:
                ages = [-frames.receive(60).time + time.time() for _ in range(round(25 * (2 + seconds)))]
            except TimeoutError as error:
                raise NoAnswer("no result for 60 s") from error
            finally:
                run.terminate()
        return 1000 * float(np.percentile(ages[50:], 99))

    work, bare, bus = "One live channel, `--mode latency`, p99", "bare inference, 25 a second", "decoded to received"
    runs = {bare: lambda: load_test.run(1, seconds, interval=1 / 25).latency_ms(99), bus: through_the_bus}
    found = yield from answered(work, interleaved(runs, config.rounds))
    yield Row(work, bare, "ms", found[bare])
    if bus in found:
        yield Row(work, bus, "ms", found[bus], f"{np.median(found[bus]) - np.median(found[bare]):+.1f} ms")


def overload(config: BenchmarkConfig) -> Iterator[Row]:
    """Uses small frames, so that inference is the bottleneck and not decoding."""
    load_test = _load_test(config)
    count = -int(-3 * load_test.run(load_test.engine.requests, 3).rate // 25)
    with Broadcast([flv_clip(config.clip("64"))] * count) as cameras:
        periods = watch(framebus(cameras.addresses, "-m", config.model()), count, config.seconds, 5, 2 * config.rounds)
    ages = [1000 * float(np.percentile(_ages(period, cameras), 99)) for period in periods]
    early, late = statistics.median(ages[: config.rounds]), statistics.median(ages[config.rounds :])
    notes = f"first half {early:.0f}, second {late:.0f}"
    yield Row(f"{count} cameras of 64×64: three times what the model takes", "p99 age", "ms", ages, notes)


def _ages(period: Period, cameras: Broadcast) -> list[float]:
    return [moment - cameras.sent_at(int(result["channel"]), result["frame"]) for moment, result in period.results()]


def _load_test(config: BenchmarkConfig, mode: Literal["throughput", "latency"] = "throughput") -> LoadTest:
    settings = NodeSettings(model=config.model(), mode=mode)
    detector = load_detector(ov.Core(), settings)
    return LoadTest(detector, settings, sample([str(config.clip("360p"))], DecoderSettings(), detector.canvas, 16)[0])
