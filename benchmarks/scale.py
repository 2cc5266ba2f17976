"""Whether a camera costs as much among hundreds as among a few. The cameras are small and quiet, and they doze."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import openvino as ov
import psutil

from benchmarks.broadcast import Broadcast, flv_clip
from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import cpu_seconds, family, framebus
from benchmarks.rows import NoAnswer, Row, unanswered
from common.process.fd_limits import BASE_FDS, require_fds
from framebus import Subscriber

_WIDTH, _HEIGHT, _RATE, _GOP, _BIT_RATE, _NOISE = 640, 360, 10, 20, 300_000, 2
_START_SECONDS = 40


class _Period(NamedTuple):
    """`milliseconds` are of CPU time, and they and `results` are for one second of one camera."""

    milliseconds: float
    in_decoders: float
    results: float
    dozing: int


def scale(config: BenchmarkConfig, counts: Sequence[int] = (50, 500)) -> Iterator[Row]:
    """The model runs on the GPU, if there is one."""
    device = "GPU" if any(name.startswith("GPU") for name in ov.Core().available_devices) else "CPU"
    work = f"Dozing cameras of {_WIDTH}×{_HEIGHT}, CPU time a camera-second"
    clip, first = _quiet_clip(config), None
    for count in counts:
        case = f"{count} cameras, `--device {device}`"
        try:
            periods, megabytes = _measure(config, clip, count, device)
        except NoAnswer as error:
            yield unanswered(work, case, error)
            continue
        typical = _Period(*map(statistics.median, zip(*periods, strict=True)))
        notes = [
            f"{typical.in_decoders:.1f} ms in the decoder",
            f"{typical.results:.2f} results a second each",
            f"at least {min(period.dozing for period in periods)} dozing",
            f"{megabytes:,.0f} MB",
        ]
        if first:
            whole, decoder = typical.milliseconds / first.milliseconds, typical.in_decoders / first.in_decoders
            notes.append(f"{whole:.2f}× the cost with the fewest, and {decoder:.2f}× in the decoder")
        first = first or typical
        yield Row(work, case, "ms", [period.milliseconds for period in periods], "; ".join(notes))


def _measure(config: BenchmarkConfig, clip: Path, count: int, device: str) -> tuple[list[_Period], float]:
    """Starts once all cameras doze, or should. Also returns the memory (PSS) of all processes, in MB."""
    require_fds(BASE_FDS + 2 * count, f"serving {count} cameras")
    endpoint = f"ipc://{config.folder}/out"
    options = "-m", config.model(), "--device", device, "--doze", "--fps", 5, "--publish", endpoint, "--format", "none"
    with (
        Broadcast([flv_clip(clip)] * count) as cameras,
        Subscriber(endpoint, topics=["status"]) as subscriber,
        subprocess.Popen(framebus(cameras.addresses, *options), stderr=subprocess.DEVNULL, env=os.environ) as run,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while _dozing(subscriber) < count and time.monotonic() < deadline and run.poll() is None:
                _listen(subscriber, 0.5)
            if (online := sum(status.state == "online" for status in subscriber.statuses.values())) < count:
                raise NoAnswer(f"only {online} of {count} cameras are online")
            _listen(subscriber, _GOP / _RATE)
            processes = family(psutil.Process(run.pid))
            periods = [_period(subscriber, processes, config.seconds) for _ in range(config.rounds)]
            return periods, sum(process.memory_full_info().pss for process in processes) / 1e6
        finally:
            run.terminate()


def _period(subscriber: Subscriber, processes: list[psutil.Process], seconds: float) -> _Period:
    decoders = [process for process in processes if "framebus channel" in " ".join(process.cmdline())]
    others = list(set(processes) - set(decoders))

    def totals() -> list[float]:
        results = sum(status.analysed for status in subscriber.statuses.values())
        return [time.monotonic(), cpu_seconds(decoders), cpu_seconds(others), results]

    before = totals()
    _listen(subscriber, seconds)
    took, in_decoders, in_others, results = np.subtract(totals(), before).tolist()
    each = 1 / (took * len(subscriber.statuses))
    in_decoders, in_others, results = 1000 * in_decoders * each, 1000 * in_others * each, results * each
    return _Period(in_decoders + in_others, in_decoders, results, _dozing(subscriber))


def _listen(subscriber: Subscriber, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with suppress(TimeoutError):
        while (left := deadline - time.monotonic()) > 0:
            next(subscriber.messages(timeout=left))


def _dozing(subscriber: Subscriber) -> int:
    return sum(bool(status.dozing) for status in subscriber.statuses.values())


def _quiet_clip(config: BenchmarkConfig) -> Path:
    """One frame of a road, with sensor noise, as H.264 with no B-frames."""
    with av.open(config.clip("360p")) as source:
        still = next(source.decode(video=0)).reformat(_WIDTH, _HEIGHT, "yuv420p").to_ndarray()
    chance, path = np.random.default_rng(0), config.folder / "quiet-360p.mp4"
    with av.open(path, "w") as target:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(_GOP), "sc_threshold": "0"}
        stream = target.add_stream("libx264", _RATE, options)
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate, codec.thread_count = _WIDTH, _HEIGHT, _BIT_RATE, 1
        for index in range(5 * _GOP):
            noisy = still.astype(float)
            noisy[:_HEIGHT] += chance.normal(0, _NOISE, (_HEIGHT, _WIDTH))
            frame = av.VideoFrame.from_ndarray(noisy.clip(0, 255).astype(np.uint8), "yuv420p")
            frame.pts = index
            target.mux(stream.encode(frame))
        target.mux(stream.encode())
    return path
