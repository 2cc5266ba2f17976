"""The pipelines that are compared on real cameras. All run the same model, at the same rate."""

import os
from collections.abc import Sequence

from benchmarks.config import BenchmarkConfig
from benchmarks.pipeline import framebus, peer

RATE = 5
PEER, PLAIN, GATE, DOZE = "peer", "framebus", "framebus, `--motion-gate`", "framebus, `--doze`"

_OPTIONS = {PLAIN: [], GATE: ["--motion-gate"], DOZE: ["--doze"]}


def command(contender: str, config: BenchmarkConfig, sources: Sequence[object], *options: object) -> list[str]:
    """`options` are for framebus alone."""
    model = config.model("person-vehicle-bike-detection-2000")
    if contender == PEER:
        shape = {"batch": 1, "streams": len(os.sched_getaffinity(0)), "buffer": 4}
        return peer(config.peer, sources, model=model, device="CPU", cache=str(config.folder), fps=RATE, **shape)
    return framebus(sources, "-m", model, "--fps", RATE, *_OPTIONS[contender], *options)
