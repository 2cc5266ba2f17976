"""How long `framebus report` and the history page take on a million events."""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import click
import psutil

from benchmarks.pipeline import children_cpu_seconds, cpu_seconds
from framebus import Frame
from framebus_tools.analytics.store import open_store
from testkit import COMMAND
from testkit.cameras import HOST, free_port

_START = 1_772_323_200.0  # the first of March 2026, so that the clocks change in Europe
_FRAME_SECONDS = 20.0
_FRAME = Frame(channel="", node="", seq=0, epoch="e", frame=0, pts=0, time=0, width=640, height=360, objects=())
_CASES = [
    "--format json",
    "--by day --format json",
    "--by hour --format json",
    "--by hour --format csv",
    "--by hour --format table",
    "--by hour --format csv --chart {folder}/chart.svg",
]
_QUERIES = ["content?since=2026-03-02&until=2026-03-03", "content?range=all", "events.csv?range=all"]


def fill(folder: str, events: int, cameras: int, days: int) -> None:
    """Each visitor crosses a line, enters a zone, leaves it and crosses back. One in five is a dog."""
    chance, frames = random.Random(0), round(days * 86400 / _FRAME_SECONDS)
    with open_store(folder) as store, store.recounting():
        for camera in range(cameras):
            channel, due = f"camera-{camera}", dict[int, list[dict[str, Any]]]()
            for visitor in range(events // 4 // cameras):
                came, stay = chance.randrange(frames - 30), chance.randrange(1, 30)
                who = {"track_id": visitor, "label": "person" if visitor % 5 else "dog", "box": [10, 20, 60, 200]}
                due.setdefault(came, []).append(who | {"type": "cross", "name": "door", "direction": "in"})
                due[came].append(who | {"type": "enter", "name": "hall"})
                leaving = {"type": "exit", "name": "hall", "reason": "left", "dwell": stay * _FRAME_SECONDS}
                due.setdefault(came + stay, []).append(who | leaving)
                due[came + stay].append(who | {"type": "cross", "name": "door", "direction": "out"})
            stretch = store.begin(channel, _frame(channel, 0))
            stretch.watch(["hall"], ["door"])
            for number in range(frames):
                stretch.extend(frame := _frame(channel, number))
                when = {"epoch": frame.epoch, "frame": number, "pts": frame.pts, "time": frame.time}
                stretch.add([event | when | {"id": chance.randbytes(8).hex()} for event in due.get(number, ())])
            stretch.end()


def _frame(channel: str, number: int) -> Frame:
    pts = number * _FRAME_SECONDS
    return replace(_FRAME, channel=channel, frame=number, pts=pts, time=_START + pts)


def _seconds(command: list[str]) -> tuple[float, float]:
    """On the wall clock, and of CPU."""
    began, used = time.perf_counter(), children_cpu_seconds()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, children_cpu_seconds() - used


def _page_seconds(state: str, folder: str) -> Iterator[tuple[str, float, float]]:
    """For each query, one run's seconds on the wall clock, and of the view's CPU."""
    address = f"{HOST}:{free_port()}"
    command = [*COMMAND, "view", f"ipc://{folder}/nobody", "--state", state, "--http", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as view:
        try:
            assert view.stderr
            if not any("open http" in line for line in view.stderr):
                raise SystemExit("the view did not start")
            for query in _QUERIES:
                began, used = time.perf_counter(), cpu_seconds([psutil.Process(view.pid)])
                with urlopen(f"http://{address}/history/{query}") as answer:
                    answer.read()
                yield query, time.perf_counter() - began, cpu_seconds([psutil.Process(view.pid)]) - used
        finally:
            view.terminate()


@click.command(help=__doc__)
@click.option("--events", default=1_000_000, show_default=True)
@click.option("--cameras", default=10, show_default=True)
@click.option("--days", default=30, show_default=True)
@click.option("--rounds", default=5, show_default=True)
@click.option("--keep", type=click.Path(), help="A folder in which to keep the history for the next run.")
def main(events: int, cameras: int, days: int, rounds: int, keep: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        state = keep or folder
        if not (path := Path(state, "totals.sqlite")).exists():
            fill(state, events, cameras, days)
        report = [*COMMAND, "report", state, "--timezone", "Europe/Berlin"]
        rows = json.loads(subprocess.check_output([*report, "--by", "hour", "--format", "json"]))
        counted = sum(row["count"] for row in rows)
        print(f"{counted:,} events in {os.path.getsize(path) / 1e6:.0f} MB; {len(rows):,} rows by hour\n")
        print("| Options | Seconds | CPU seconds |\n|---|---|---|")
        for case in _CASES:
            runs = [_seconds([*report, *case.format(folder=folder).split()]) for _ in range(rounds)]
            wall, cpu = map(statistics.median, zip(*runs, strict=True))
            print(f"| `{case.replace('{folder}/', '')}` | {wall:.2f} | {cpu:.2f} |", flush=True)
        for query, wall, cpu in _page_seconds(state, folder):
            print(f"| The page: `{query}` | {wall:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
