"""Every frame of some files, as fast as it goes: against the ceiling and the peer, and what it costs."""

import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import openvino as ov

from benchmarks.bench import Bench
from benchmarks.pipeline import ceiling, framebus, peer, watch, watch_in_turns
from benchmarks.rows import Row, interleaved, verdict
from testkit import synthetic

Shape = tuple[int, int]
"""Batch size and streams."""


def throughput(bench: Bench) -> Iterator[Row]:
    cores = len(os.sched_getaffinity(0))
    for size, lead in (("360p", 1.05), ("1080p", 1.2)):
        ours = {"framebus": framebus([bench.clip(size, 20)] * 4, "-m", bench.model())}
        ours["framebus, `-bs 2`"] = [*ours["framebus"], "-bs", "2"]
        yield from _race(bench, size, 4, "CPU", ours, [(1, cores), (2, cores)], (0.93, lead))


def gpu(bench: Bench) -> Iterator[Row]:
    """For an NVIDIA card."""
    clip, options = bench.clip("1080p", 40), ("-m", bench.model(), "--device", "GPU")
    ours = {"framebus": framebus([clip] * 16, *options)}
    ours["framebus, `--decoder software`"] = framebus([clip] * 16, *options, "--decoder", "software")
    cameras = "".join(f"  c{n}: {{source: {clip}, decoder: {'nvdec' if n % 2 else 'software'}}}\n" for n in range(16))
    (site := bench.folder / "mix.yaml").write_text(f"cameras:\n{cameras}")
    ours["framebus, half on NVDEC"] = framebus([], "-c", site, *options)
    ours["framebus, `-bs 1 -ns 1`"] = framebus([clip] * 16, *options, "-bs", 1, "-ns", 1)
    yield from _race(bench, "1080p", 16, "GPU", ours, [(16, 4)], (0.9, 3.5))


def overhead(bench: Bench) -> Iterator[Row]:
    ov.save_model(synthetic.null_model(), model := bench.folder / "nothing.xml")
    clip, options = bench.clip("64", 40), ("-m", model, "-bs", 16, "--loop")
    runs = {str(count): (framebus([clip] * count, *options), count) for count in (4, 40)}
    runs["ceiling"] = ceiling(clip=clip, channels=4, model=model, device="CPU", batch=16, streams=2), 1
    few, many, bare = watch_in_turns(runs, bench.seconds, bench.rounds).values()
    work = "A model that does nothing, 64×64, batch 16"
    cost = statistics.median(costs := [window.cpu_microseconds for window in few])
    yield Row(work, "ceiling", "frames/s", [window.rate for window in bare])
    yield Row(work, "4 channels", "frames/s", [window.rate for window in few])
    yield Row(work, "4 channels, CPU a frame", "µs", costs, verdict("", cost <= 200, "200"))
    ratio = statistics.median(costs := [window.cpu_microseconds for window in many]) / cost
    yield Row(work, "40 channels, CPU a frame", "µs", costs, verdict(f"{ratio:.2f}×", ratio <= 1.5, "1.5×"))


def _race(
    bench: Bench,
    size: str,
    channels: int,
    device: str,
    ours: Mapping[str, list[str]],
    shapes: Sequence[Shape],
    targets: tuple[float, float],
) -> Iterator[Row]:
    """The ceiling and the peer each have several settings, and only their best counts."""
    clip, work = Path(ours["framebus"][ours["framebus"].index("-i") + 1]), f"{channels} × {size}, every frame"
    runs: dict[str, tuple[list[str], int]] = {}
    for batch, streams in shapes:
        shape = {"model": bench.model(), "device": device, "batch": batch, "streams": streams}
        runs[f"ceiling, batch {batch}"] = ceiling(clip=clip, channels=channels, **shape), 1
        if device == "GPU":
            mixed = ceiling(clip=clip, channels=channels, on_nvdec=channels // 2, **shape)
            runs[f"ceiling, batch {batch}, half on NVDEC"] = mixed, 1
        for buffer in (4, 64) if (batch, streams) == shapes[0] else (4,):
            command = peer(bench.peer, [clip] * channels, **shape, buffer=buffer, cache=str(bench.folder))
            runs[f"peer, batch {batch}, buffer {buffer}"] = command, channels
    runs |= {name: (command, channels) for name, command in ours.items()}
    if device == "GPU":  # which would go on working for a suspended process
        alone = {name: partial(watch, *run, bench.seconds) for name, run in runs.items()}
        found = {name: [window for (window,) in laps] for name, laps in interleaved(alone, bench.rounds).items()}
    else:
        found = watch_in_turns(runs, bench.seconds, bench.rounds)
    rows = [Row(work, name, "frames/s", [window.rate for window in windows]) for name, windows in found.items()]
    top, rival = (max((r for r in rows if r.who.startswith(w)), key=lambda r: r.median) for w in ("ceiling", "peer"))
    yield top
    for row in (rival, *rows[-len(ours) :]):
        windows = found[row.who]
        cores = statistics.median(window.cpu_seconds / window.seconds for window in windows)
        megabytes = statistics.median(window.megabytes for window in windows)
        words = [f"{cores:.1f} cores, {megabytes:,.0f} MB"] if megabytes else []
        if row.who == "framebus":
            share, lead = row.median / top.median, row.median / rival.median
            words.append(verdict(f"{share:.1%} of the ceiling", share >= targets[0], f"{targets[0]:.0%}"))
            words.append(verdict(f"{lead:.2f}× the peer", lead >= targets[1], f"{targets[1]}×"))
        yield Row(work, row.who, row.unit, row.values, "; ".join(words))
