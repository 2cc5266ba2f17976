"""Live cameras: how old results are, and how many cameras fit."""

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

from benchmarks.bench import Bench
from benchmarks.broadcast import Broadcast, Reel, reel
from benchmarks.pipeline import Window, framebus, peer, watch
from benchmarks.rows import Row, interleaved, verdict
from decoder_node.settings import DecoderSettings
from framebus import Subscriber
from framebus_tools.modelling.agreement import Objects, matches
from framebus_tools.modelling.load_test import LoadTest
from framebus_tools.modelling.sampling import sample
from infer_node.models.loading import load_detector
from infer_node.settings import NodeSettings
from testkit import COMMAND

FIXED_CAMERAS = ("car-detection.mp4", "one-by-one-person-detection.mp4", "person-bicycle-car-detection-7sec.mp4")
_RATE, _MAX_AGE = 5, 0.5

Command = Callable[[Sequence[str]], list[str]]
"""From the cameras' addresses to what analyses them."""


def latency(bench: Bench) -> Iterator[Row]:
    clip, seconds, endpoint = bench.clip("360p"), 3 * bench.seconds, f"ipc://{bench.folder}/out"
    load_test = _load_test(bench, mode="latency")

    def through_the_bus() -> float:
        options = "-m", bench.model(), "--mode", "latency", "--publish", endpoint, "--format", "none"
        with (
            Broadcast([reel(clip, 0)]) as cameras,
            subprocess.Popen(framebus(cameras.addresses, *options), stderr=subprocess.DEVNULL) as run,
            Subscriber(endpoint) as frames,
        ):
            try:
                ages = [-frames.receive(60).time + time.time() for _ in range(round(25 * (2 + seconds)))]
            finally:
                run.terminate()
        return 1000 * float(np.percentile(ages[50:], 99))

    runs = {"bare": lambda: load_test.run(1, seconds, interval=1 / 25).latency_ms(99), "framebus": through_the_bus}
    bare, ours = interleaved(runs, bench.rounds).values()
    work, extra = "One live channel, `--mode latency`, p99", float(np.median(ours) - np.median(bare))
    yield Row(work, "bare inference, 25 a second", "ms", bare)
    yield Row(work, "decoded to received", "ms", ours, verdict(f"{extra:+.1f} ms", extra <= 3, "3"))


def overload(bench: Bench) -> Iterator[Row]:
    """Small pictures, so that it is the model that cannot keep up, and not the decoding."""
    load_test = _load_test(bench)
    count = -int(-3 * load_test.run(load_test.engine.requests, 3).rate // 25)
    with Broadcast([reel(bench.clip("64"), 0)] * count) as cameras:
        windows = watch(framebus(cameras.addresses, "-m", bench.model()), count, bench.seconds, 5, 2 * bench.rounds)
    ages = [1000 * float(np.percentile(_ages(window, cameras), 99)) for window in windows]
    early, late = statistics.median(ages[: bench.rounds]), statistics.median(ages[bench.rounds :])
    words = verdict(f"first half {early:.0f}, second {late:.0f}", max(ages) < 300 and late < 1.25 * early, "300, flat")
    yield Row(f"{count} cameras of 64×64: three times what the model takes", "p99 age", "ms", ages, words)


def capacity(bench: Bench) -> Iterator[Row]:
    model, clips = bench.model("person-vehicle-bike-detection-2000"), [bench.data / "clips" / n for n in FIXED_CAMERAS]
    if not (small := bench.folder / "int8.xml").exists():
        footage = [word for clip in clips for word in ("-i", str(clip))]
        subprocess.run([*COMMAND, "quantize", "-m", model, "-o", small, *footage], check=True, stdout=2)
    ours = {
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
        "cache": str(bench.folder),
    }
    commands: dict[str, Command] = {"peer": lambda sources: peer(bench.peer, sources, **settings, fps=_RATE)}
    commands |= {name: partial(_limited, options) for name, options in ours.items()}
    searches = {name: _search(partial(_copes, command, clips, bench)) for name, command in commands.items()}
    most = dict.fromkeys(searches, 0)
    while searches:  # a step of each in turn
        for name, search in list(searches.items()):
            if (found := next(search, None)) is None:
                del searches[name]
            else:
                most[name] = found
    work, plain = f"Live cameras at {_RATE} results a second", _boxes(clips, ours["framebus"])
    yield Row(work, "peer", "cameras", [most["peer"]])
    for name, options in ours.items():
        lead, (both, boxes, _) = (
            most[name] / max(1, most["peer"]),
            matches(zip(plain, _boxes(clips, options), strict=True)),
        )
        words = verdict(f"{lead:.2f}× the peer", lead >= 1, "level")
        if name != "framebus":
            figure = f"{lead:.2f}× the peer, {both / boxes:.1%} of {boxes} boxes"
            words = verdict(figure, lead >= 2 and both / boxes >= 0.98, "2×, 98%")
        yield Row(work, name, "cameras", [most[name]], words)


def _limited(options: Sequence[str], sources: Sequence[object]) -> list[str]:
    return framebus(sources, *options, "--fps", _RATE)


def _search(copes: Callable[[int], bool]) -> Iterator[int]:
    """The most so far, after each trial. It ends within 5%."""
    good, bad = 0, 0
    while not bad or bad - good > max(1, good // 20):
        count = (good + bad) // 2 if bad else min(256, max(16, good * 3 // 2))
        good, bad = (count, bad or 257 * (count == 256)) if copes(count) else (good, count)
        yield good


def _copes(command: Command, clips: Sequence[Path], bench: Bench, count: int) -> bool:
    """Each camera must have its results, give or take the window's edges, and the p95 age must be under the limit."""
    reels: list[Reel] = [reel(clips[camera % len(clips)], 173 * (camera // len(clips) % 8)) for camera in range(count)]
    with Broadcast(reels) as cameras:
        (window,) = watch(command(cameras.addresses), count, 2 * bench.seconds, warm_up=10)
    counts = Counter(result["channel"] for _, result in window.results())
    fewest, age = min(counts.values()) * (len(counts) == count), np.percentile(_ages(window, cameras), 95)
    cores = window.cpu_seconds / window.seconds
    os.write(2, f"{count} cameras: {fewest / window.seconds:.1f} a second, {age:.2f} s, {cores:.2f} cores\n".encode())
    return bool(fewest >= _RATE * (window.seconds - _MAX_AGE) and age < _MAX_AGE)


def _ages(window: Window, cameras: Broadcast) -> list[float]:
    return [moment - cameras.sent_at(int(result["channel"]), result["frame"]) for moment, result in window.results()]


def _boxes(clips: Sequence[Path], options: Sequence[str]) -> list[Objects]:
    lines = subprocess.run(_limited(options, clips), capture_output=True, check=True).stdout
    results = sorted(map(json.loads, lines.splitlines()), key=lambda result: (result["channel"], result["frame"]))
    return [[[item["class_id"], item["score"], *item["box"]] for item in result["objects"]] for result in results]


def _load_test(bench: Bench, mode: Literal["throughput", "latency"] = "throughput") -> LoadTest:
    settings = NodeSettings(model=bench.model(), mode=mode)
    detector = load_detector(ov.Core(), settings)
    return LoadTest(detector, settings, sample([str(bench.clip("360p"))], DecoderSettings(), detector.canvas, 16)[0])
