"""Watches a pipeline from outside: the lines that it prints, and the CPU and memory of all its processes."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

COMMAND = [sys.executable, "-P", "-m", "framebus_tools"]
_PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Window:
    """What happened while it was measured. `chunks` are its output, each with the time at which it was read."""

    seconds: float
    chunks: list[tuple[float, bytes]]
    cpu_seconds: float
    megabytes: float

    @property
    def rate(self) -> float:
        return sum(chunk.count(b"\n") for _, chunk in self.chunks) / self.seconds

    @property
    def cpu_microseconds(self) -> float:
        """For each frame."""
        return 1e6 * self.cpu_seconds / (self.rate * self.seconds)

    def results(self) -> Iterator[tuple[float, dict[str, Any]]]:
        return ((moment, json.loads(line)) for moment, chunk in self.chunks for line in chunk.splitlines())


def framebus(sources: Sequence[object], *options: object) -> list[str]:
    inputs = [word for source in sources for word in ("-i", source)]
    return [*COMMAND, "run", *map(str, (*inputs, "--format", "jsonl", "--jobs", 256, *options))]


def peer(python: Path, sources: Sequence[object], **settings: object) -> list[str]:
    return [str(python), "-P", str(Path(__file__).with_name("peer.py")), json.dumps(settings), *map(str, sources)]


def watch(command: Sequence[str], channels: int, seconds: float, warm_up: float = 2, windows: int = 1) -> list[Window]:
    """Measures once every channel has given a result, and `warm_up` seconds more have passed."""
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
        assert process.stdout
        read, root, seen = _reader(process.stdout.fileno()), psutil.Process(process.pid), set[str]()
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while len(seen) < channels:
                seen |= {json.loads(line)["channel"] for _, chunk in read(0.2) for line in chunk.splitlines()}
                if time.monotonic() > deadline:
                    raise EOFError
            read(warm_up)
            measured = []
            for _ in range(windows):
                read(0.1)  # what came while the memory was read
                family = [root, *root.children(recursive=True)]
                cpu, chunks = _cpu_seconds(family), read(seconds)
                cpu = _cpu_seconds(family) - cpu
                measured.append(Window(seconds, chunks, cpu, sum(p.memory_full_info().pss for p in family) / 1e6))
            return measured
        except EOFError:
            log.seek(0)
            raise SystemExit(f"{command[:8]} stopped giving results:\n{log.read().decode()[-3000:]}") from None
        finally:
            process.terminate()
            process.stdout.close()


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
