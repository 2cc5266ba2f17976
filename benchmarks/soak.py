"""RTSP cameras under `framebus run`, with a random kill, freeze or disconnect every few seconds.

It needs mediamtx and ffmpeg, and exits with 1 if a target is missed. The last camera is never touched.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import click
import openvino as ov
import psutil

from testkit import COMMAND, synthetic
from testkit.cameras import CameraServer
from testkit.proxy import Proxy

FAULTS = ("kill the decoder", "freeze the decoder", "freeze the network", "cut the network")
MAX_GAP, MAX_RECOVERY, MAX_GROWTH_MB = 1.0, 5.0, 5.0
_STEADY_SECONDS = 1.0  # a channel is back when its results start, and then go on for this long


@dataclass
class Fault:
    kind: str
    channel: int
    began: float
    ended: float = float("inf")


@dataclass
class Record:
    arrivals: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    wrong: int = 0
    faults: list[Fault] = field(default_factory=list)
    samples: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))

    def read(self, lines: Iterable[bytes]) -> None:
        """A camera is joined anywhere in its loop, but within an epoch its pixels must keep step with `frame`."""
        offsets: dict[str, int] = {}
        for result in map(json.loads, lines):
            channel, position = synthetic.read_back(result) or (-1, 0)
            offset = (position - result["frame"]) % synthetic.POSITIONS
            self.wrong += channel != int(result["channel"]) or offsets.setdefault(result["epoch"], offset) != offset
            self.arrivals[int(result["channel"])].append(time.monotonic())

    def back_at(self, fault: Fault) -> float:
        arrivals = self.arrivals[fault.channel]
        later = arrivals[bisect_right(arrivals, fault.ended) :]
        since = later[0] if later else float("inf")
        for before, after in pairwise(later):
            if after - before > MAX_GAP:
                since = after
            elif after - since > _STEADY_SECONDS:
                return since
        return float("inf")

    def longest_untouched_gap(self) -> float:
        outages = [(fault.channel, fault.began, self.back_at(fault)) for fault in self.faults]
        return max(
            after - before
            for channel, arrivals in self.arrivals.items()
            for before, after in pairwise(arrivals)
            if after - before < 0.1
            or not any(c == channel and began < after and before < back for c, began, back in outages)
        )


@click.command(help=__doc__)
@click.option("--minutes", default=20.0, show_default=True)
@click.option("--cameras", default=8, type=click.IntRange(2, 9), show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(minutes: float, cameras: int, seed: int) -> None:
    record = Record()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ov.save_model(synthetic.square_finder(), folder / "model.xml")
        clips = {f"c{channel}": synthetic.camera_clip(folder, channel) for channel in range(cameras)}
        server = stack.enter_context(CameraServer(folder, clips))
        proxies = [stack.enter_context(Proxy(server.port)) for _ in clips]
        sources = ",".join(server.address(name, proxy.port) for name, proxy in zip(clips, proxies, strict=True))
        command = [*COMMAND, "run", "-i", sources, "-m", str(folder / "model.xml"), "-bs", "4", "--format", "jsonl"]
        run = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        reader = threading.Thread(target=record.read, args=[run.stdout])
        reader.start()
        stack.callback(reader.join)
        stack.callback(run.terminate)
        while len(record.arrivals) < cameras and run.poll() is None:
            time.sleep(0.1)
        _torment(psutil.Process(run.pid), proxies, record, 60 * minutes, random.Random(seed))
    sys.exit(0 if _report(record) else 1)


def _torment(run: psutil.Process, proxies: list[Proxy], record: Record, seconds: float, dice: random.Random) -> None:
    end, latest = time.monotonic() + seconds, dict[int, Fault]()
    watched = {
        "launcher": run,
        "node": _child(run, "infer_node"),
        "untouched decoder": _child(run, str(len(proxies) - 1)),
    }
    while time.monotonic() < end:
        time.sleep(dice.uniform(2, 4))
        for name, process in watched.items():
            record.samples[name].append((process.num_fds(), process.memory_info().rss / 1e6))
        if well := [
            c for c in range(len(proxies) - 1) if c not in latest or record.back_at(latest[c]) < time.monotonic()
        ]:
            fault = Fault(dice.choice(FAULTS), dice.choice(well), time.monotonic())
            record.faults.append(fault)
            latest[fault.channel] = fault
            threading.Thread(target=_inflict, args=(fault, dice.uniform(1, 8), run, proxies[fault.channel])).start()
    time.sleep(8 + MAX_RECOVERY + 2 * _STEADY_SECONDS)


def _inflict(fault: Fault, seconds: float, run: psutil.Process, proxy: Proxy) -> None:
    if "network" in fault.kind:
        proxy.state = "frozen" if "freeze" in fault.kind else "cut"
        time.sleep(seconds)
        proxy.state = "open"
    elif "kill" in fault.kind:
        _child(run, str(fault.channel)).kill()
        time.sleep(0.1)  # results that were on their way are no sign of recovery
    else:  # it ends when we thaw the decoder, or when `run` replaces it
        decoder = _child(run, str(fault.channel))
        decoder.suspend()
        with suppress(psutil.TimeoutExpired):
            decoder.wait(seconds)
        with suppress(psutil.NoSuchProcess):
            decoder.resume()
    fault.ended = time.monotonic()


def _child(run: psutil.Process, outcome: str) -> psutil.Process:
    for child in run.children():
        with suppress(psutil.Error):
            if child.cmdline()[-1:] == [outcome]:
                return child
    raise LookupError(outcome)


def _report(record: Record) -> bool:
    gap, counts = record.longest_untouched_gap(), Counter(fault.kind for fault in record.faults)
    results = sum(map(len, record.arrivals.values()))
    rows = [
        ("Results with the wrong pixels", f"{record.wrong} of {results}", record.wrong == 0),
        ("Longest gap on an untouched channel", f"{gap:.2f} s", gap <= MAX_GAP),
    ]
    for kind in sorted(counts):
        times = [record.back_at(fault) - fault.ended for fault in record.faults if fault.kind == kind]
        figures = f"median {statistics.median(times):.1f} s, worst {max(times):.1f} s"
        rows.append((f"Back after: {kind} ({counts[kind]} times)", figures, max(times) <= MAX_RECOVERY))
    for name, samples in record.samples.items():  # the second and the last tenth; fds dip while a decoder is away
        tenth = max(1, len(samples) // 10)
        (fds, megabytes), (last_fds, last_megabytes) = (
            (max(s[0] for s in part), statistics.median(s[1] for s in part))
            for part in (samples[tenth : 2 * tenth], samples[-tenth:])
        )
        flat = last_fds <= fds + 2 and last_megabytes - megabytes <= MAX_GROWTH_MB
        rows.append(
            (
                f"The {name}, early and late",
                f"{fds} and {last_fds} fds; {megabytes:.1f} and {last_megabytes:.1f} MB",
                flat,
            )
        )
    print("| Measure | Result | Target |\n|---|---|---|")
    for measure, result, met in rows:
        print(f"| {measure} | {result} | {'met' if met else 'MISSED'} |")
    return all(met for *_, met in rows)


if __name__ == "__main__":
    main()
