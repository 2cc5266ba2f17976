"""Live cameras: the latency of results, and how many cameras a machine can take."""

import json
import os
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import openvino as ov

from benchmarks.broadcast import Broadcast, FlvClip, flv_clip
from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import Period, framebus, peer, watch
from benchmarks.rows import Row, interleaved
from decoder_node.settings import DecoderSettings
from framebus import Subscriber
from framebus_tools.modelling.agreement import matches
from framebus_tools.modelling.load_test import LoadTest
from framebus_tools.modelling.sampling import sample
from infer_node.models.detections import Detections
from infer_node.models.loading import load_detector
from infer_node.settings import NodeSettings
from testkit import COMMAND

FIXED_CAMERAS = ("car-detection.mp4", "one-by-one-person-detection.mp4", "person-bicycle-car-detection-7sec.mp4")
_RATE, _MAX_AGE = 5, 0.5

Command = Callable[[Sequence[str]], list[str]]
"""Builds the command line that analyses the cameras at these addresses."""


def latency(config: BenchmarkConfig) -> Iterator[Row]:
    clip, seconds, endpoint = config.clip("360p"), 3 * config.seconds, f"ipc://{config.folder}/out"
    load_test = _load_test(config, mode="latency")

    def through_the_bus() -> float:
        options = "-m", config.model(), "--mode", "latency", "--publish", endpoint, "--format", "none"
        with (
            Broadcast([flv_clip(clip, 0)]) as cameras,
            subprocess.Popen(framebus(cameras.addresses, *options), stderr=subprocess.DEVNULL) as run,
            Subscriber(endpoint) as frames,
        ):
            try:
                ages = [-frames.receive(60).time + time.time() for _ in range(round(25 * (2 + seconds)))]
            finally:
                run.terminate()
        return 1000 * float(np.percentile(ages[50:], 99))

    runs = {"bare": lambda: load_test.run(1, seconds, interval=1 / 25).latency_ms(99), "framebus": through_the_bus}
    bare, with_bus = interleaved(runs, config.rounds).values()
    work, extra = "One live channel, `--mode latency`, p99", float(np.median(with_bus) - np.median(bare))
    yield Row(work, "bare inference, 25 a second", "ms", bare)
    yield Row(work, "decoded to received", "ms", with_bus, f"{extra:+.1f} ms")


def overload(config: BenchmarkConfig) -> Iterator[Row]:
    """Uses small frames, so that inference is the bottleneck and not decoding."""
    load_test = _load_test(config)
    count = -int(-3 * load_test.run(load_test.engine.requests, 3).rate // 25)
    with Broadcast([flv_clip(config.clip("64"), 0)] * count) as cameras:
        periods = watch(framebus(cameras.addresses, "-m", config.model()), count, config.seconds, 5, 2 * config.rounds)
    ages = [1000 * float(np.percentile(_ages(period, cameras), 99)) for period in periods]
    early, late = statistics.median(ages[: config.rounds]), statistics.median(ages[config.rounds :])
    notes = f"first half {early:.0f}, second {late:.0f}"
    yield Row(f"{count} cameras of 64×64: three times what the model takes", "p99 age", "ms", ages, notes)


def capacity(config: BenchmarkConfig) -> Iterator[Row]:
    model, clips = (
        config.model("person-vehicle-bike-detection-2000"),
        [config.data / "clips" / n for n in FIXED_CAMERAS],
    )
    if not (small := config.folder / "int8.xml").exists():
        footage = [word for clip in clips for word in ("-i", str(clip))]
        subprocess.run([*COMMAND, "quantize", "-m", model, "-o", small, *footage], check=True, stdout=2)
    variants = {
        "framebus": ["-m", model],
        "framebus, `--motion-gate`": ["-m", model, "--motion-gate"],
        "framebus, gate and INT8": ["-m", str(small), "--motion-gate"],
    }
    settings = {
        "model": model,
        "device": "CPU",
        "batch": 1,
        "streams": len(os.sched_getaffinity(0)),
        "buffer": 4,
        "cache": str(config.folder),
    }
    commands: dict[str, Command] = {"peer": lambda sources: peer(config.peer, sources, **settings, fps=_RATE)}
    commands |= {name: partial(_rate_limited, options) for name, options in variants.items()}
    searches = {name: _search(partial(_keeps_up, command, clips, config)) for name, command in commands.items()}
    most = dict.fromkeys(searches, 0)
    while searches:  # a step of each in turn
        for name, search in list(searches.items()):
            if (found := next(search, None)) is None:
                del searches[name]
            else:
                most[name] = found
    work, plain = f"Live cameras at {_RATE} results a second", _boxes(clips, variants["framebus"])
    yield Row(work, "peer", "cameras", [most["peer"]])
    for name, options in variants.items():
        both, boxes, _ = matches(zip(plain, _boxes(clips, options), strict=True))
        notes = f"{most[name] / max(1, most['peer']):.2f}× the peer"
        if name != "framebus":
            notes += f", {both / boxes:.1%} of {boxes} boxes kept"
        yield Row(work, name, "cameras", [most[name]], notes)


def _rate_limited(options: Sequence[str], sources: Sequence[object]) -> list[str]:
    return framebus(sources, *options, "--fps", _RATE)


def _search(keeps_up: Callable[[int], bool]) -> Iterator[int]:
    """Searches for the largest camera count, to within 5%. Yields the best count so far after each trial."""
    good, bad = 0, 0
    while not bad or bad - good > max(1, good // 20):
        count = (good + bad) // 2 if bad else min(256, max(16, good * 3 // 2))
        good, bad = (count, bad or 257 * (count == 256)) if keeps_up(count) else (good, count)
        yield good


def _keeps_up(command: Command, clips: Sequence[Path], config: BenchmarkConfig, count: int) -> bool:
    """Whether every camera gets its rate of results (less those in flight), with a p95 age under the limit."""
    streams: list[FlvClip] = [
        flv_clip(clips[camera % len(clips)], 173 * (camera // len(clips) % 8)) for camera in range(count)
    ]
    with Broadcast(streams) as cameras:
        (period,) = watch(command(cameras.addresses), count, 2 * config.seconds, warm_up=10)
    counts = Counter(result["channel"] for _, result in period.results())
    fewest, age = min(counts.values()) * (len(counts) == count), np.percentile(_ages(period, cameras), 95)
    cores = period.cpu_seconds / period.seconds
    os.write(2, f"{count} cameras: {fewest / period.seconds:.1f} a second, {age:.2f} s, {cores:.2f} cores\n".encode())
    return bool(fewest >= _RATE * (period.seconds - _MAX_AGE) and age < _MAX_AGE)


def _ages(period: Period, cameras: Broadcast) -> list[float]:
    return [moment - cameras.sent_at(int(result["channel"]), result["frame"]) for moment, result in period.results()]


def _boxes(clips: Sequence[Path], options: Sequence[str]) -> list[Detections]:
    lines = subprocess.run(_rate_limited(options, clips), capture_output=True, check=True).stdout
    results = sorted(map(json.loads, lines.splitlines()), key=lambda result: (result["channel"], result["frame"]))
    frames = ([[item["class_id"], item["score"], *item["box"]] for item in result["objects"]] for result in results)
    return [Detections.from_rows(np.array(rows, np.float64).reshape(-1, 6)) for rows in frames]


def _load_test(config: BenchmarkConfig, mode: Literal["throughput", "latency"] = "throughput") -> LoadTest:
    settings = NodeSettings(model=config.model(), mode=mode)
    detector = load_detector(ov.Core(), settings)
    return LoadTest(detector, settings, sample([str(config.clip("360p"))], DecoderSettings(), detector.canvas, 16)[0])
