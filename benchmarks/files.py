"""Throughput on files, compared with the ceiling and the peer, and the CPU cost of each frame."""

import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import openvino as ov

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import ceiling, framebus, peer, watch_in_turns
from benchmarks.rows import Row, answered
from testkit import synthetic

Shape = tuple[int, int]
"""Batch size and streams."""


def throughput(config: BenchmarkConfig) -> Iterator[Row]:
    cores = len(os.sched_getaffinity(0))
    for size in ("360p", "1080p"):
        variants = {"framebus": framebus([config.clip(size, 20)] * 4, "-m", config.model())}
        variants["framebus, `-bs 2`"] = [*variants["framebus"], "-bs", "2"]
        yield from _compare(config, size, 4, variants, [(1, cores), (2, cores)])


def overhead(config: BenchmarkConfig) -> Iterator[Row]:
    ov.save_model(synthetic.null_model(), model := config.folder / "nothing.xml")
    clip, options = config.clip("64", 40), ("-m", model, "-bs", 16, "--loop")
    runs = {f"{count} channels": (framebus([clip] * count, *options), count) for count in (4, 40)}
    runs["ceiling"] = ceiling(clip=clip, channels=4, model=model, device="CPU", batch=16, streams=2), 1
    work = "A model that does nothing, 64×64, batch 16"
    found = yield from answered(work, watch_in_turns(runs, config.seconds, config.rounds))
    for name in ("ceiling", "4 channels"):
        if name in found:
            yield Row(work, name, "frames/s", [period.rate for period in found[name]])
    few, many = ([period.cpu_microseconds for period in found.get(f"{count} channels", [])] for count in (4, 40))
    if few:
        yield Row(work, "4 channels, CPU a frame", "µs", few)
    if many:
        notes = f"{statistics.median(many) / statistics.median(few):.2f}× the cost with 4 channels" if few else ""
        yield Row(work, "40 channels, CPU a frame", "µs", many, notes)


def _compare(
    config: BenchmarkConfig,
    size: str,
    channels: int,
    variants: Mapping[str, list[str]],
    shapes: Sequence[Shape],
) -> Iterator[Row]:
    """The ceiling and the peer each have several settings, and only their best counts."""
    clip, work = Path(variants["framebus"][variants["framebus"].index("-i") + 1]), f"{channels} × {size}, every frame"
    runs: dict[str, tuple[list[str], int]] = {}
    for batch, streams in shapes:
        shape = {"model": config.model(), "device": "CPU", "batch": batch, "streams": streams}
        runs[f"ceiling, batch {batch}"] = ceiling(clip=clip, channels=channels, **shape), 1
        for buffer in (4, 64) if (batch, streams) == shapes[0] else (4,):
            command = peer(config.peer, [clip] * channels, **shape, buffer=buffer, cache=str(config.folder))
            runs[f"peer, batch {batch}, buffer {buffer}"] = command, channels
    runs |= {name: (command, channels) for name, command in variants.items()}
    found = yield from answered(work, watch_in_turns(runs, config.seconds, config.rounds))
    rows = [Row(work, name, "frames/s", [period.rate for period in periods]) for name, periods in found.items()]
    best_ceiling, best_peer = _best(rows, "ceiling"), _best(rows, "peer")
    if best_ceiling:
        yield best_ceiling
    for row in filter(None, (best_peer, *(row for row in rows if row.case in variants))):
        periods = found[row.case]
        cores = statistics.median(period.cpu_seconds / period.seconds for period in periods)
        megabytes = statistics.median(period.megabytes for period in periods)
        notes = [f"{cores:.1f} cores, {megabytes:,.0f} MB"] if megabytes else []
        if row.case == "framebus" and best_ceiling:
            notes.append(f"{row.median / best_ceiling.median:.1%} of the ceiling")
        if row.case == "framebus" and best_peer:
            notes.append(f"{row.median / best_peer.median:.2f}× the peer")
        yield Row(work, row.case, row.unit, row.values, "; ".join(notes))


def _best(rows: Sequence[Row], contender: str) -> Row | None:
    return max((row for row in rows if row.case.startswith(contender)), key=lambda row: row.median, default=None)
