"""RTSP cameras under `framebus run`, with a random kill, freeze or disconnect every few seconds.

It needs mediamtx and ffmpeg. The last camera gets no fault. It exits with 1 on a wrong result, a leak of fds or
memory, a gap of over 1 s on an untouched channel, or a recovery of over 5 s.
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
_STEADY_SECONDS = 1.0  # a channel has recovered when its results resume and continue for this long


@dataclass
class Fault:
    kind: str
    channel: int
    began: float
    ended: float = float("inf")


@dataclass
class Observations:
    arrivals: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    wrong: int = 0
    faults: list[Fault] = field(default_factory=list)
    samples: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))

    def read(self, lines: Iterable[bytes]) -> None:
        """Checks each result. An epoch starts anywhere in the clip, but then the pixels must advance with `frame`."""
        offsets: dict[str, int] = {}
        for result in map(json.loads, lines):
            channel, position = synthetic.read_back(result) or (-1, 0)
            offset = (position - result["frame"]) % synthetic.POSITIONS
            self.wrong += channel != int(result["channel"]) or offsets.setdefault(result["epoch"], offset) != offset
            self.arrivals[int(result["channel"])].append(time.monotonic())

    def recovered_at(self, fault: Fault) -> float:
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
        outages = [(fault.channel, fault.began, self.recovered_at(fault)) for fault in self.faults]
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
    observed = Observations()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ov.save_model(synthetic.square_finder(), folder / "model.xml")
        clips = {f"c{channel}": synthetic.camera_clip(folder, channel) for channel in range(cameras)}
        server = stack.enter_context(CameraServer(folder, clips))
        proxies = [stack.enter_context(Proxy(server.port)) for _ in clips]
        sources = ",".join(server.address(name, proxy.port) for name, proxy in zip(clips, proxies, strict=True))
        command = [*COMMAND, "run", "-i", sources, "-m", str(folder / "model.xml"), "-bs", "4", "--format", "jsonl"]
        run = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        reader = threading.Thread(target=observed.read, args=[run.stdout])
        reader.start()
        stack.callback(reader.join)
        stack.callback(run.terminate)
        while len(observed.arrivals) < cameras and run.poll() is None:
            time.sleep(0.1)
        _inject_faults(psutil.Process(run.pid), proxies, observed, 60 * minutes, random.Random(seed))
    sys.exit(0 if _report(observed) else 1)


def _inject_faults(
    run: psutil.Process, proxies: list[Proxy], observed: Observations, seconds: float, rng: random.Random
) -> None:
    end, latest = time.monotonic() + seconds, dict[int, Fault]()
    watched = {
        "launcher": run,
        "node": _child(run, "infer_node"),
        "untouched decoder": _child(run, str(len(proxies) - 1)),
    }
    while time.monotonic() < end:
        time.sleep(rng.uniform(2, 4))
        for name, process in watched.items():
            observed.samples[name].append((process.num_fds(), process.memory_info().rss / 1e6))
        if healthy := [
            c for c in range(len(proxies) - 1) if c not in latest or observed.recovered_at(latest[c]) < time.monotonic()
        ]:
            fault = Fault(rng.choice(FAULTS), rng.choice(healthy), time.monotonic())
            observed.faults.append(fault)
            latest[fault.channel] = fault
            threading.Thread(target=_apply_fault, args=(fault, rng.uniform(1, 8), run, proxies[fault.channel])).start()
    time.sleep(8 + MAX_RECOVERY + 2 * _STEADY_SECONDS)


def _apply_fault(fault: Fault, seconds: float, run: psutil.Process, proxy: Proxy) -> None:
    if "network" in fault.kind:
        proxy.state = "frozen" if "freeze" in fault.kind else "cut"
        time.sleep(seconds)
        proxy.state = "open"
    elif "kill" in fault.kind:
        _child(run, str(fault.channel)).kill()
        time.sleep(0.1)  # results that were on their way are no sign of recovery
    else:  # the fault ends when the decoder is resumed, or when the launcher replaces it
        decoder = _child(run, str(fault.channel))
        decoder.suspend()
        with suppress(psutil.TimeoutExpired):
            decoder.wait(seconds)
        with suppress(psutil.NoSuchProcess):
            decoder.resume()
    fault.ended = time.monotonic()


def _child(run: psutil.Process, last_argument: str) -> psutil.Process:
    for child in run.children():
        with suppress(psutil.Error):
            if " ".join(child.cmdline()).split()[-1:] == [last_argument]:
                return child
    raise LookupError(last_argument)


def _report(observed: Observations) -> bool:
    gap, counts = observed.longest_untouched_gap(), Counter(fault.kind for fault in observed.faults)
    results = sum(map(len, observed.arrivals.values()))
    rows = [
        ("Results with the wrong pixels", f"{observed.wrong} of {results}", observed.wrong == 0),
        ("Longest gap on an untouched channel", f"{gap:.2f} s", gap <= MAX_GAP),
    ]
    for kind in sorted(counts):
        times = [observed.recovered_at(fault) - fault.ended for fault in observed.faults if fault.kind == kind]
        figures = f"median {statistics.median(times):.1f} s, worst {max(times):.1f} s"
        rows.append((f"Recovery after: {kind} ({counts[kind]} times)", figures, max(times) <= MAX_RECOVERY))
    for name, samples in observed.samples.items():  # the second and the last tenth; fds dip while a decoder is away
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
    print("| Measure | Result |\n|---|---|")
    for measure, result, _ in rows:
        print(f"| {measure} | {result} |")
    failures = [f"{measure}: {result}" for measure, result, passed in rows if not passed]
    for failure in failures:
        print(f"Failed: {failure}", file=sys.stderr)
    return not failures


if __name__ == "__main__":
    main()
