"""Real cameras over RTSP: the CPU time for a second of one, and what dozing loses in boxes and in delay."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.camera_footage import ARRIVALS, BUSY, CODINGS, FRAME_RATE, GOP, Footage
from benchmarks.config import BenchmarkConfig
from benchmarks.contenders import DOZE, GATE, PEER, PLAIN, command
from benchmarks.crossings import compared, recounted
from benchmarks.pipeline import Period, watch_together
from benchmarks.rows import NoAnswer, Row, answered
from benchmarks.rtsp import RtspCameras
from benchmarks.scoring import Result, boxes_kept, by_camera, first_sightings, is_walker

_WARM_UP_SECONDS, _BUSY_SECONDS = 20, 60
_START = 20 * GOP  # in the quiet footage, so that the walk comes in the middle of what is measured


@dataclass(frozen=True)
class _Run:
    """One contender on one camera. `began` is when the camera would have sent the footage's first frame."""

    period: Period
    results: list[Result]
    began: float

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.period.cpu_seconds / self.period.seconds


def cameras(config: BenchmarkConfig) -> Iterator[Row]:
    for footage in CODINGS:
        work = f"One {footage.coding} camera, busy a tenth of the time: CPU a second"
        outcomes = _side_by_side(config, footage, [PEER, PLAIN, GATE, DOZE], footage.seconds * config.cycles, _START)
        runs = yield from answered(work, outcomes)
        for name, run in runs.items():
            notes = [f"{runs[PEER].cpu_ms / run.cpu_ms:.2f}× the peer"] if name != PEER and PEER in runs else []
            if name in (PEER, PLAIN):
                notes.append(f"equal work, {run.period.rate:.2f} results a second")
            elif PLAIN in runs:
                notes.append(_boxes_kept(runs[PLAIN].results, run.results))
                notes.append(compared(recounted(run.period), recounted(runs[PLAIN].period)))
            yield Row(work, name, "ms", [run.cpu_ms], "; ".join(notes))


def busy(config: BenchmarkConfig) -> Iterator[Row]:
    work = f"One {BUSY.coding} camera, always busy: CPU a second"
    runs = yield from answered(work, _side_by_side(config, BUSY, [PLAIN, DOZE], _BUSY_SECONDS * config.cycles))
    for name, run in runs.items():
        notes = f"{run.period.rate:.2f} results a second"
        if name == DOZE and PLAIN in runs:
            notes += f"; {run.cpu_ms / runs[PLAIN].cpu_ms - 1:+.1%} CPU"
        yield Row(work, name, "ms", [run.cpu_ms], notes)


def arrivals(config: BenchmarkConfig) -> Iterator[Row]:
    """Times each first box from when the camera sent the first frame in which plain inference finds the walker."""
    work, count = f"The first box after a quiet spell, {ARRIVALS.coding}", ARRIVALS.visits * config.cycles
    seconds = (count + 1.5) * ARRIVALS.period / FRAME_RATE  # since a visit may be cut at either end
    runs = yield from answered(work, _side_by_side(config, ARRIVALS, [PLAIN, DOZE], seconds))
    if PLAIN not in runs:
        return
    settled = runs[PLAIN].results[0].frame + GOP
    firsts = first_sightings(runs[PLAIN].results, ARRIVALS)
    visits = [visit for visit in sorted(firsts) if ARRIVALS.start + visit * ARRIVALS.period > settled][:count]
    for name, run in runs.items():
        seen = first_sightings(run.results, ARRIVALS)
        delays = [1000 * (seen[v].read_at - run.began - firsts[v].frame / FRAME_RATE) for v in visits if v in seen]
        ranked = sorted(delays) + [math.inf] * (len(visits) - len(delays))
        p95 = ranked[math.ceil(0.95 * len(ranked)) - 1]
        notes = [f"p95 {p95:,.0f} ms", f"{len(delays)} of {len(visits)} arrivals seen"]
        if name == DOZE:
            walks = [result for result in runs[PLAIN].results if ARRIVALS.visit(result.frame) in visits]
            notes.append(f"boxes kept: {_share(*boxes_kept(walks, run.results, is_walker))} of the walker alone")
        yield Row(work, name, "ms", delays, "; ".join(notes))


def _side_by_side(
    config: BenchmarkConfig, footage: Footage, contenders: Sequence[str], seconds: float, start: int = 0
) -> dict[str, _Run | NoAnswer]:
    """All run at once, each with a camera of its own."""
    with RtspCameras(footage.clip(config.data, config.folder), [start] * len(contenders)) as rtsp:
        commands = {name: command(name, config, [rtsp.addresses[camera]]) for camera, name in enumerate(contenders)}
        found = watch_together(commands, seconds, _WARM_UP_SECONDS)
    return {
        name: each if isinstance(each, NoAnswer) else _Run(each, by_camera(each, [start])[0], rtsp.sent_at(n, -start))
        for n, (name, each) in enumerate(found.items())
    }


def _boxes_kept(plain: Sequence[Result], other: Sequence[Result]) -> str:
    plain = [result for result in plain if result.frame >= plain[0].frame + 3 * GOP]  # by then, both have a result
    everything, walker = _share(*boxes_kept(plain, other)), _share(*boxes_kept(plain, other, is_walker))
    return f"boxes kept: {everything} with the parked car, {walker} of the walker alone"


def _share(kept: int, total: int, given: int) -> str:
    return f"{kept} of {total} ({kept / total:.1%}, and {given - kept} extra)" if total else "none"
