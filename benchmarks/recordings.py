"""A real camera's footage as a file: how much faster dozing is, and whether it counts the same."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.camera_footage import CODINGS, LINES
from benchmarks.config import BenchmarkConfig
from benchmarks.contenders import DOZE, PLAIN, command
from benchmarks.crossings import compared
from benchmarks.footage import repeat_clip
from benchmarks.pipeline import children_cpu_seconds
from benchmarks.rows import NoAnswer, Row, answered, interleaved
from testkit import pets

_REPEATS, _TIMEOUT_SECONDS = 4, 900


@dataclass(frozen=True)
class _Run:
    seconds: float
    cpu_seconds: float
    crossings: pets.Crossings


def recordings(config: BenchmarkConfig) -> Iterator[Row]:
    for footage in CODINGS:
        work = f"{_REPEATS * footage.seconds / 60:g} minutes of {footage.coding} as a file, with `--track`"
        with tempfile.TemporaryDirectory() as folder:
            clip = repeat_clip(footage.clip(config.data, config.folder), _REPEATS, Path(folder, "recording.mp4"))
            measures = {name: partial(_count, name, config, clip) for name in (PLAIN, DOZE)}
            found = yield from answered(work, interleaved(measures, config.cycles))
        for name, runs in found.items():
            cpu = sum(run.cpu_seconds for run in runs) / len(runs)
            notes = f"{cpu:.1f} s of CPU time"
            if name == DOZE and PLAIN in found:
                notes += f"; {_against(found[PLAIN], runs)}"
            yield Row(work, name, "s", [run.seconds for run in runs], notes)


def _against(plain: list[_Run], runs: list[_Run]) -> str:
    counts = compared(*(sum((run.crossings for run in each), pets.Crossings()) for each in (runs, plain)))
    faster = sum(run.seconds for run in plain) / sum(run.seconds for run in runs)
    cheaper = sum(run.cpu_seconds for run in plain) / sum(run.cpu_seconds for run in runs)
    return f"{faster:.2f}× faster, {cheaper:.2f}× by CPU time; {counts}"


def _count(contender: str, config: BenchmarkConfig, clip: Path) -> _Run:
    """Times the whole command, with its start."""
    with tempfile.TemporaryDirectory() as state:
        site = pets.write_site(Path(state, "site.yaml"), clip, LINES)
        words = command(contender, config, [], "-c", site, "--track", "--state", state)
        began, used = time.monotonic(), children_cpu_seconds()
        try:
            run = subprocess.run(words, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise NoAnswer(f"it did not end in {_TIMEOUT_SECONDS} s") from error
        if run.returncode:
            raise NoAnswer(f"exit status {run.returncode}: {run.stderr[-200:]}")
        return _Run(time.monotonic() - began, children_cpu_seconds() - used, pets.reported(Path(state)))
