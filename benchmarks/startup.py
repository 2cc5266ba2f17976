"""What it costs to start decoders: CPU time for a short file, and the wait until many cameras are online."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import av
import psutil

from benchmarks.broadcast import Broadcast, flv_clip
from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import children_cpu_seconds, cpu_seconds, framebus
from benchmarks.rows import NoAnswer, Row, answered, interleaved
from framebus import Status, Subscriber

_FEW, _MANY, _CAMERAS = 10, 60, 100
_TIMEOUT_SECONDS = 120


def short_files(config: BenchmarkConfig) -> Iterator[Row]:
    """A file of one frame, so that nearly all of its cost is that of being a file."""
    clip = _first_frame(config.clip("360p"), config.folder / "one-frame.mp4")
    _cpu_seconds(config, clip, 1)  # compiles the model
    runs = {f"{count} files": partial(_cpu_seconds, config, clip, count) for count in (_FEW, _MANY)}
    work = "CPU time of all processes"
    found = yield from answered(work, interleaved(runs, config.rounds))
    if len(found) == len(runs):
        further = [1000 * (many - few) / (_MANY - _FEW) for few, many in zip(*found.values(), strict=True)]
        yield Row(work, "a further file, of one 360p frame", "ms", further)


def startup(config: BenchmarkConfig) -> Iterator[Row]:
    """The cameras are tiny, so that those which are online do not take the CPU from those which are not."""
    clip = config.clip("64")
    _cpu_seconds(config, clip, 1)  # compiles the model
    cases = {"1 camera": 1, f"{_CAMERAS} cameras": _CAMERAS}
    runs = {case: partial(_until_online, config, clip, count) for case, count in cases.items()}
    work = "From the start until all are online, 64×64, `--fps 1`"
    found = yield from answered(work, interleaved(runs, config.rounds))
    for case, rounds in found.items():
        seconds, cpu = zip(*rounds, strict=True)
        yield Row(work, case, "s", list(seconds), f"{statistics.median(cpu):.1f} s of CPU time")


def _first_frame(clip: Path, path: Path) -> Path:
    with av.open(clip) as source, av.open(path, "w") as target:
        copy = target.add_stream_from_template(source.streams.video[0])
        for packet in islice(source.demux(video=0), 1):
            packet.stream = copy
            target.mux(packet)
    return path


def _cpu_seconds(config: BenchmarkConfig, clip: Path, count: int) -> float:
    """`run` waits for every process that it starts, so the kernel's total includes them all."""
    command = framebus([clip] * count, "-m", config.model(), "--jobs", 8)
    before = children_cpu_seconds()
    lines = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS).stdout.count(b"\n")
    if lines < count:
        raise NoAnswer(f"{count} files gave {lines} results")
    return children_cpu_seconds() - before


def _until_online(config: BenchmarkConfig, clip: Path, count: int) -> tuple[float, float]:
    """The seconds that it took, and the CPU time."""
    endpoint, online = f"ipc://{config.folder}/out", set[str]()
    options = "-m", config.model(), "--fps", 1, "--publish", endpoint, "--wait-for-subscriber", "--format", "none"
    topics = ["det", "status"]  # the node waits for a subscriber to detections
    with Broadcast([flv_clip(clip)] * count) as cameras, Subscriber(endpoint, topics=topics) as subscriber:
        began = time.monotonic()
        with subprocess.Popen(framebus(cameras.addresses, *options), stderr=subprocess.DEVNULL) as run:
            try:
                for status in subscriber.messages(timeout=_TIMEOUT_SECONDS):
                    if isinstance(status, Status) and status.state == "online":
                        online.add(status.channel)
                    if len(online) == count:
                        return time.monotonic() - began, _spent_by(psutil.Process(run.pid))
                    if time.monotonic() > began + _TIMEOUT_SECONDS:
                        break
            finally:
                run.terminate()
    raise NoAnswer(f"only {len(online)} of {count} cameras came online")


def _spent_by(launcher: psutil.Process) -> float:
    """With the processes that have ended, whose time has gone to their parents."""
    return cpu_seconds([launcher, *launcher.children(recursive=True)])
