"""Watches a pipeline from outside: the lines that it prints, and the CPU and memory of all its processes."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import psutil

from testkit import COMMAND

_TIMEOUT_SECONDS, _TURN_SECONDS = 180, 0.25


@dataclass(frozen=True)
class Period:
    """One period of measurement. `chunks` are the pipeline's output, each with the time at which it was read."""

    seconds: float
    chunks: list[tuple[float, bytes]]
    cpu_seconds: float
    megabytes: float = 0.0

    @property
    def rate(self) -> float:
        return sum(chunk.count(b"\n") for _, chunk in self.chunks) / self.seconds

    @property
    def cpu_microseconds(self) -> float:
        """CPU time for each frame."""
        return 1e6 * self.cpu_seconds / (self.rate * self.seconds)

    def results(self) -> Iterator[tuple[float, dict[str, Any]]]:
        return ((moment, json.loads(line)) for moment, chunk in self.chunks for line in chunk.splitlines())


def framebus(sources: Sequence[object], *options: object) -> list[str]:
    inputs = [word for source in sources for word in ("-i", source)]
    return [*COMMAND, "run", *map(str, (*inputs, "--format", "jsonl", "--jobs", 256, *options))]


def peer(python: Path, sources: Sequence[object], **settings: object) -> list[str]:
    return [str(python), "-P", str(Path(__file__).with_name("peer.py")), json.dumps(settings), *map(str, sources)]


def ceiling(**settings: object) -> list[str]:
    return [sys.executable, "-m", "benchmarks.ceiling", json.dumps(settings, default=str)]


class _Pipeline:
    def __init__(self, command: Sequence[str], stack: ExitStack) -> None:
        self._command, self._log = command, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log))
        assert process.stdout
        self._read, self.processes = _reader(process.stdout.fileno()), [psutil.Process(process.pid)]
        stack.callback(self.signal, signal.SIGCONT)
        stack.callback(process.terminate)
        self._seen: set[str] = set()

    def has_started(self, channels: int, deadline: float) -> bool:
        self._seen |= {json.loads(line)["channel"] for _, chunk in self.read(0.05) for line in chunk.splitlines()}
        if len(self._seen) < channels and time.monotonic() > deadline:
            self._fail()
        self.processes[1:] = self.processes[0].children(recursive=True)
        return len(self._seen) >= channels

    def read(self, seconds: float) -> list[tuple[float, bytes]]:
        try:
            return self._read(seconds)
        except EOFError:
            self._fail()

    def signal(self, number: int) -> None:
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _fail(self) -> NoReturn:
        self._log.seek(0)
        raise SystemExit(f"{self._command[:8]} stopped giving results:\n{self._log.read().decode()[-3000:]}")


def watch(command: Sequence[str], channels: int, seconds: float, warm_up: float = 2, periods: int = 1) -> list[Period]:
    """Measures once every channel has given a result, and `warm_up` seconds more have passed."""
    with ExitStack() as stack:
        run, deadline, measured = _Pipeline(command, stack), time.monotonic() + _TIMEOUT_SECONDS, []
        while not run.has_started(channels, deadline):
            pass
        run.read(warm_up)
        for _ in range(periods):
            run.read(0.1)  # discards the output that queued up while memory was measured
            cpu, chunks = _cpu_seconds(run.processes), run.read(seconds)
            cpu = _cpu_seconds(run.processes) - cpu
            measured.append(Period(seconds, chunks, cpu, sum(p.memory_full_info().pss for p in run.processes) / 1e6))
        return measured


def watch_in_turns(
    commands: Mapping[str, tuple[list[str], int]], seconds: float, rounds: int
) -> dict[str, list[Period]]:
    """Measures (command, channel count) pairs in turns of 0.25 s. One runs while the others are suspended.

    A virtual machine's speed can change by a third within seconds. Short turns make that affect all alike.
    """
    with ExitStack() as stack:
        runs = {name: _Pipeline(command, stack) for name, (command, _) in commands.items()}
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not all([run.has_started(commands[name][1], deadline) for name, run in runs.items()]):  # noqa: C419
            pass
        for run in runs.values():
            run.signal(signal.SIGSTOP)
        measured = [_take_turns(runs, seconds) for _ in range(1 + rounds)][1:]  # the first is a warm-up
        return {name: [periods[name] for periods in measured] for name in runs}


def _take_turns(runs: Mapping[str, _Pipeline], seconds: float) -> dict[str, Period]:
    cpu, took = {name: _cpu_seconds(run.processes) for name, run in runs.items()}, dict.fromkeys(runs, 0.0)
    chunks: dict[str, list[tuple[float, bytes]]] = {name: [] for name in runs}
    for _ in range(round(seconds / _TURN_SECONDS)):
        for name, run in runs.items():
            began = time.monotonic()
            run.signal(signal.SIGCONT)
            chunks[name] += run.read(_TURN_SECONDS)
            run.signal(signal.SIGSTOP)
            took[name] += time.monotonic() - began
    return {
        name: Period(took[name], chunks[name], _cpu_seconds(run.processes) - cpu[name]) for name, run in runs.items()
    }


def _reader(fd: int) -> Callable[[float], list[tuple[float, bytes]]]:
    pending = b""

    def read(seconds: float) -> list[tuple[float, bytes]]:
        nonlocal pending
        chunks, deadline = [], time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and select.select([fd], [], [], left)[0]:
            if not (data := os.read(fd, 1 << 20)):
                raise EOFError
            whole, newline, pending = (pending + data).rpartition(b"\n")
            chunks.append((time.time(), whole + newline))
        return chunks

    return read


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total
