"""How many real cameras the machine takes over RTSP, and how near the estimate of `framebus status` comes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import click

from benchmarks.camera_footage import FRAME_RATE, GOP, QUIET
from benchmarks.config import BenchmarkConfig
from benchmarks.contenders import DOZE, PEER, PLAIN, command
from benchmarks.pipeline import Period, watch
from benchmarks.rows import NoAnswer, Row, unanswered
from benchmarks.rtsp import RtspCameras
from benchmarks.scoring import by_camera, unanswered_frames
from framebus import Status, Subscriber

_MAX_AGE = GOP / FRAME_RATE + 1
_WARM_UP_SECONDS, _TRIAL_SECONDS = 15, 20
_FEW = {PEER: 3, PLAIN: 3, DOZE: 6}
_MAY_LACK = {PEER: 3, PLAIN: 3, DOZE: 1}  # the peer picks its frames partly by chance; a window's edge may cut off one
_WORK = f"{QUIET.coding} cameras over RTSP, busy a tenth of the time"


@dataclass(frozen=True)
class _Trial:
    """`cores` are the pipeline's, and `rig_cores` the test cameras'. `estimate` is from framebus's last status."""

    count: int
    keeps_up: bool
    cores: float
    rig_cores: float
    estimate: Mapping[str, Any] | None

    @property
    def fits_by_cpu(self) -> int:
        return int(0.95 * len(os.sched_getaffinity(0)) * self.count / (self.cores + self.rig_cores))


def capacity(config: BenchmarkConfig) -> Iterator[Row]:
    """The contenders take turns, trial by trial, so that drift in the machine's speed affects them alike."""
    found: dict[str, list[_Trial]] = {}
    for name, count in _FEW.items():
        try:
            found[name] = [_trial(config, name, count, 2 * _TRIAL_SECONDS if name == DOZE else _TRIAL_SECONDS)]
        except NoAnswer as error:
            yield unanswered(_WORK, name, error)
    for turn in zip_longest(*(_search(config, name, trials[0]) for name, trials in found.items())):
        for trials, trial in zip(found.values(), turn, strict=True):
            trials.extend(filter(None, [trial]))
    most: dict[str, int] = {}
    for name, trials in found.items():
        most[name] = max((trial.count for trial in trials if trial.keeps_up), default=0)
        notes = [f"{most[name] / most[PEER]:.2f}× the peer"] if name != PEER and most.get(PEER) else []
        notes += ["equal work"] * (name != DOZE)
        notes += [_cores(trial) for trial in trials if trial.keeps_up and trial.count == most[name]]
        yield Row(_WORK, name, "cameras", [most[name]], "; ".join(notes))
        if name != PEER:
            yield _estimate(name, trials[0], most[name])


def next_count(good: int, bad: int | None, guess: int) -> int | None:
    """The count to try, given the most that kept up and the fewest that did not. None once they are 1 or 5% apart."""
    step = max(1, good // 20)
    if bad is None:
        return max(guess, good + step)
    if bad - good <= step:
        return None
    return max((good + bad) // 2, bad - max(1, bad // 8))


def _search(config: BenchmarkConfig, contender: str, few: _Trial) -> Iterator[_Trial]:
    """Starts from the count that the CPU time of a few cameras suggests.

    A count that falls behind is tried once more, since one stall of a virtual machine is enough for that.
    """
    last, failed = few, set[int]()
    good, bad = (few.count, None) if few.keeps_up else (0, few.count)
    count = next_count(good, bad, few.fits_by_cpu)
    while count:
        try:
            yield (last := _trial(config, contender, count, _TRIAL_SECONDS))
            if not last.keeps_up and count not in failed:
                failed.add(count)
                continue
            good, bad = (count, bad) if last.keeps_up else (good, count)
        except NoAnswer as error:
            click.echo(f"{contender}, {count} cameras: {error}", err=True)
            bad = count
        count = next_count(good, bad, last.fits_by_cpu)


def _trial(config: BenchmarkConfig, contender: str, count: int, seconds: float) -> _Trial:
    """The cameras' busy stretches are spread evenly over the footage's period."""
    starts = [camera * (QUIET.frames // GOP) // count * GOP for camera in range(count)]
    endpoint = f"ipc://{config.folder}/status"
    with (
        RtspCameras(QUIET.clip(config.data, config.folder), starts) as rtsp,
        Subscriber(endpoint, topics=["status"]) as statuses,
    ):
        words = command(contender, config, rtsp.addresses, "--publish", endpoint)
        (period,) = watch(words, count, seconds + _MAX_AGE, _WARM_UP_SECONDS)
        rig_cores, estimate = count * rtsp.cpu_per_camera_second(), _last_estimate(statuses, count)
    lacking, oldest = _lacking(period, rtsp, dozes=contender == DOZE)
    keeps_up = max(lacking) <= _MAY_LACK[contender]
    trial = _Trial(count, keeps_up, period.cpu_seconds / period.seconds, rig_cores, estimate)
    verdict = f"{'keeps up' if keeps_up else 'falls behind'}; results lacking {lacking}, oldest {oldest:.1f} s"
    click.echo(f"{contender}, {count} cameras: {verdict}; {_cores(trial)}", err=True)
    return trial


def _lacking(period: Period, rtsp: RtspCameras, dozes: bool) -> tuple[list[int], float]:
    """How many results each camera lost or gave too late, and the age of the oldest."""
    lacking, oldest = [], 0.0
    for camera, (start, results) in enumerate(zip(rtsp.starts, by_camera(period, rtsp.starts), strict=True)):
        ages = {result.frame: result.read_at - rtsp.sent_at(camera, result.frame - start) for result in results}
        sent = rtsp.frames_sent(camera, period.began, period.began + period.seconds - _MAX_AGE)
        in_time = [frame for frame, age in ages.items() if age <= _MAX_AGE]
        lacking.append(unanswered_frames(in_time, range(start + sent.start, start + sent.stop), QUIET, dozes))
        oldest = max([oldest, *ages.values()])
    return lacking, oldest


def _cores(trial: _Trial) -> str:
    return f"{trial.cores:.2f} cores, and {trial.rig_cores:.2f} for the test cameras"


def _estimate(contender: str, few: _Trial, found: int) -> Row:
    """The node cannot know that here each further camera also costs the CPU time of sending it."""
    case = f"estimated by `framebus status` from {few.count}" + ", `--doze`" * (contender == DOZE)
    if few.estimate is None:
        return unanswered(_WORK, case, NoAnswer("the status has no estimate"))
    each, more = few.estimate["cpus_each"], few.estimate["more"]
    printed, net = few.count + more, few.count + int(more * each / (each + few.rig_cores / few.count))
    notes = f"{printed / found - 1:+.0%} from the search; " if found else ""
    return Row(_WORK, case, "cameras", [printed], f"{notes}{net} after the CPU time of the further test cameras")


def _last_estimate(statuses: Subscriber, count: int) -> Mapping[str, Any] | None:
    estimate = None
    with suppress(TimeoutError):
        for status in statuses.messages(1):
            if isinstance(status, Status) and status.load.get("estimate", {}).get("cameras") == count:
                estimate = status.load["estimate"]
    return estimate
