"""Watches a pipeline from outside: the lines that it prints, and the CPU and memory of all its processes."""

import json
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import psutil

from benchmarks.rows import NoAnswer
from testkit import COMMAND

START_SECONDS, _STOP_SECONDS, _TURN_SECONDS = 180, 15, 0.25


@dataclass(frozen=True)
class Period:
    """One period of measurement. `chunks` are the pipeline's output, each with the time at which it was read."""

    seconds: float
    chunks: list[tuple[float, bytes]]
    cpu_seconds: float
    megabytes: float = 0.0
    began: float = 0.0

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
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            # OpenCL's loader cuts OCL_ICD_FILENAMES short in this process's own environment.
            self._process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log, env=os.environ)
        except OSError as error:
            raise NoAnswer(f"did not start: {error.strerror}") from error
        assert self._process.stdout
        self._output, self.processes = self._process.stdout, [psutil.Process(self._process.pid)]
        self._read, self._seen = _reader(self._output.fileno()), set[str]()
        stack.callback(self.stop)

    def has_started(self, channels: int, deadline: float) -> bool:
        self._seen |= {json.loads(line)["channel"] for _, chunk in self.read(0.05) for line in chunk.splitlines()}
        if len(self._seen) < channels and time.monotonic() > deadline:
            self.fail(f"only {len(self._seen)} of {channels} channels started")
        return len(self._seen) >= channels

    def read(self, seconds: float) -> list[tuple[float, bytes]]:
        try:
            return self._read(seconds)
        except EOFError:
            self.fail("it ended early")

    def cpu_seconds(self) -> float:
        self.processes = family(self.processes[0])
        return cpu_seconds(self.processes)

    def megabytes(self) -> float:
        total = 0
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 1e6

    def checked(self, period: Period) -> Period:
        if not period.rate:
            self.fail(f"no result for {period.seconds:.0f} s")
        return period

    def signal(self, number: int) -> None:
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def stop(self) -> None:
        self.processes = family(self.processes[0])
        self._process.terminate()
        self.signal(signal.SIGCONT)
        self._output.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        self.signal(signal.SIGKILL)
        self._process.wait()

    def fail(self, reason: str) -> NoReturn:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        print(*lines[-30:], sep="\n", file=sys.stderr)
        raise NoAnswer(f"{reason}; its last message: {lines[-1][:200]}" if lines else reason)


def watch(
    command: Sequence[str],
    channels: int,
    seconds: float,
    warm_up: float = 2,
    periods: int = 1,
    on_start: Callable[[], None] = lambda: None,
) -> list[Period]:
    """Measures once every channel has given a result, and `warm_up` seconds more have passed. May raise NoAnswer."""
    with ExitStack() as stack:
        run, deadline, measured = _Pipeline(command, stack), time.monotonic() + START_SECONDS, []
        while not run.has_started(channels, deadline):
            pass
        on_start()
        run.read(warm_up)
        for _ in range(periods):
            run.read(0.1)  # discards the output that queued up while memory was measured
            cpu, began, chunks = run.cpu_seconds(), time.time(), run.read(seconds)
            measured.append(run.checked(Period(seconds, chunks, run.cpu_seconds() - cpu, run.megabytes(), began)))
        return measured


def watch_together(commands: Mapping[str, list[str]], seconds: float, warm_up: float) -> dict[str, Period | NoAnswer]:
    """Measures pipelines of one channel in the same seconds, so that drift in the machine's speed affects all alike."""
    started = {name: threading.Event() for name in commands}

    def wait_for_the_others(name: str) -> None:
        started[name].set()
        for other in started.values():
            other.wait()

    def measure(name: str) -> Period | NoAnswer:
        try:
            return watch(commands[name], 1, seconds, warm_up, on_start=partial(wait_for_the_others, name))[0]
        except NoAnswer as error:
            return error
        finally:
            started[name].set()

    with ThreadPoolExecutor(len(commands)) as threads:
        return dict(zip(commands, threads.map(measure, commands), strict=True))


def watch_in_turns(
    commands: Mapping[str, tuple[list[str], int]], seconds: float, rounds: int
) -> dict[str, list[Period] | NoAnswer]:
    """Measures (command, channel count) pairs in turns of 0.25 s. One runs while the others are suspended.

    A virtual machine's speed can change by a third within seconds. Short turns make that affect all alike.
    """
    with ExitStack() as stack:
        turns, deadline = _Turns(), time.monotonic() + START_SECONDS
        for name, (command, _) in commands.items():
            with turns.attempt(name):
                turns.runs[name] = _Pipeline(command, stack)
        starting = set(turns.runs)
        while starting & set(turns.runs):
            for name, run in list(turns.runs.items()):
                with turns.attempt(name):
                    if run.has_started(commands[name][1], deadline):
                        starting.discard(name)
        measured = [turns.take(seconds) for _ in range(1 + rounds)][1:]  # the first is a warm-up
        return {name: turns.failures.get(name) or [periods[name] for periods in measured] for name in commands}


class _Turns:
    """The pipelines that take turns. One that fails is stopped, and the others go on."""

    def __init__(self) -> None:
        self.runs: dict[str, _Pipeline] = {}
        self.failures: dict[str, NoAnswer] = {}

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except NoAnswer as error:
            self.failures[name] = error
            if run := self.runs.pop(name, None):
                run.stop()

    def take(self, seconds: float) -> dict[str, Period]:
        cpu, took = {name: run.cpu_seconds() for name, run in self.runs.items()}, dict.fromkeys(self.runs, 0.0)
        chunks: dict[str, list[tuple[float, bytes]]] = {name: [] for name in self.runs}
        for run in self.runs.values():
            run.signal(signal.SIGSTOP)
        for _ in range(round(seconds / _TURN_SECONDS)):
            for name, run in list(self.runs.items()):
                with self.attempt(name):
                    began = time.monotonic()
                    run.signal(signal.SIGCONT)
                    chunks[name] += run.read(_TURN_SECONDS)
                    run.signal(signal.SIGSTOP)
                    took[name] += time.monotonic() - began
        periods = {}
        for name, run in list(self.runs.items()):
            with self.attempt(name):
                periods[name] = run.checked(Period(took[name], chunks[name], run.cpu_seconds() - cpu[name]))
        return periods


def family(process: psutil.Process) -> list[psutil.Process]:
    """The process and its descendants."""
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return [process]


def children_cpu_seconds() -> float:
    """Of our children that have ended, with the descendants that they waited for."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    """With that of their descendants that have ended, which Linux adds to the process that waited for them."""
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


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
