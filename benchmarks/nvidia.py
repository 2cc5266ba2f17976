"""Throughput on an NVIDIA card, compared with the bare model and the peer."""

import statistics
from collections.abc import Iterator

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import ceiling, framebus, peer, watch
from benchmarks.rows import NoAnswer, Row, unanswered

_CHANNELS, _BARE, _PEER = 16, "the bare model, batch 16", "peer, batch 16, buffer 64"


def gpu(config: BenchmarkConfig) -> Iterator[Row]:
    """One contender at a time, because a GPU keeps working for a suspended process."""
    work, medians = f"{_CHANNELS} × 1080p, every frame", dict[str, float]()
    for case, command in _contenders(config).items():
        try:
            periods = watch(command, 1 if case == _BARE else _CHANNELS, config.seconds, periods=config.rounds)
        except NoAnswer as error:
            yield unanswered(work, case, error)
            continue
        rates = [period.rate for period in periods]
        medians[case] = statistics.median(rates)
        cores = statistics.median(period.cpu_seconds / period.seconds for period in periods)
        notes = [f"{cores:.1f} cores, {statistics.median(period.megabytes for period in periods):,.0f} MB"]
        if case.startswith("framebus") and _BARE in medians:
            notes.append(f"{medians[case] / medians[_BARE]:.1%} of the bare model")
        if case == "framebus" and _PEER in medians:
            notes.append(f"{medians[case] / medians[_PEER]:.2f}× the peer")
        yield Row(work, case, "frames/s", rates, "; ".join(notes))


def _contenders(config: BenchmarkConfig) -> dict[str, list[str]]:
    clips = [config.clip("1080p", 40)] * _CHANNELS
    shape = {"model": config.model(), "device": "GPU", "batch": 16, "streams": 4}
    ours = framebus(clips, "-m", config.model(), "--device", "GPU")
    variants = "--decoder nvdec", "--decoder software", "-bs 1 -ns 1"
    return {
        _BARE: ceiling(clip=clips[0], channels=0, **shape),
        _PEER: peer(config.peer, clips, **shape, buffer=64, cache=str(config.folder)),
        "framebus": ours,
        **{f"framebus, `{options}`": [*ours, *options.split()] for options in variants},
    }
