"""A whole cluster on loopback: NATS, RTSP cameras in which a square shuttles over a line, hosts, and a reader."""

import json
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import openvino as ov
import psutil

from framebus import Frame, Status, Subscriber
from framebus.messages import Message
from testkit import COMMAND, synthetic
from testkit.cameras import CameraServer
from testkit.nats import NatsServers, address_of
from testkit.proxy import Proxy

FPS = 12.5
# A crossing is seen over a few frames, before the line and beyond it, and one host must have them all.
_CROSSING_MARGIN = 0.6


class Result(NamedTuple):
    received: float
    time: float
    term: int
    node: str


@dataclass
class Host:
    """It reaches NATS through `proxies`."""

    name: str
    process: "subprocess.Popen[bytes]"
    proxies: list[Proxy]
    log_file: Path
    family: list[psutil.Process] = field(default_factory=list)

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    @property
    def cameras(self) -> set[str]:
        """By its log."""
        held: set[str] = set()
        for line in self.log.splitlines():
            held |= set(line.partition(": took ")[2].split(", "))
            held -= {"", *line.partition(": let go of ")[2].split(", ")}
        return held

    def signal_all(self, number: signal.Signals) -> None:
        """With its node and its decoders, as when its machine stops."""
        with suppress(psutil.NoSuchProcess):
            top = psutil.Process(self.process.pid)
            self.family = [top, *top.children(recursive=True)]
        for process in self.family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self) -> None:
        if self.process.poll() is None:
            self.signal_all(signal.SIGKILL)
        self.process.wait()

    def cut_off(self, is_cut: bool = True) -> None:
        for proxy in self.proxies:
            proxy.state = "frozen" if is_cut else "open"


class Site:
    """`results` and `statuses` are what a `Subscriber` on NATS has got for each camera, and `others` the rest."""

    def __init__(self, folder: Path, nats: NatsServers, cameras: Sequence[str], stack: ExitStack) -> None:
        self.folder, self.nats, self.cameras, self._stack = folder, nats, cameras, stack
        self.hosts: dict[str, Host] = {}
        self.results: defaultdict[str, list[Result]] = defaultdict(list)
        self.statuses: defaultdict[str, list[Status]] = defaultdict(list)
        self.others: list[Message] = []
        self._starts = 0

    def start(self, name: str, *options: str, command: Sequence[str] = ("run", "--track", "--format=none")) -> Host:
        proxies = [self._stack.enter_context(Proxy(port, rtsp=False)) for port in self.nats.ports]
        address, self._starts = address_of([proxy.port for proxy in proxies]), self._starts + 1
        state = ["--state", f"state-{name}"] * ("--track" in command)
        arguments = *command, "-c", "site.yaml", "--cluster", address, "--host-name", name, *state, *options
        with (log_file := self.folder / f"host-{self._starts}-{name}.log").open("w") as log:
            process = subprocess.Popen([*COMMAND, *arguments], stdout=log, stderr=log, cwd=self.folder)
        self.hosts[name] = host = Host(name, process, proxies, log_file)
        self._stack.callback(host.kill)
        return host

    def nodes(self) -> dict[str, str]:
        """The node of each camera that has had a result in the last second."""
        latest = {camera: results[-1] for camera in self.cameras if (results := self.results[camera])}
        return {camera: result.node for camera, result in latest.items() if result.received > time.time() - 1}

    def spread(self) -> list[int]:
        return sorted(Counter(self.nodes().values()).values())

    def is_even(self, hosts: int) -> bool:
        spread = self.spread()
        return len(spread) == hosts and sum(spread) == len(self.cameras) and spread[-1] - spread[0] <= 1

    def gap(self, camera: str, since: float, until: float) -> float:
        """The longest time without a result."""
        times = [since, *(each.received for each in self.results[camera] if since < each.received < until), until]
        return max(after - before for before, after in pairwise(times))

    def moves(self, camera: str) -> list[tuple[float, float]]:
        """The times of the last frame of each term, and the first of the next."""
        return [(a.time, b.time) for a, b in pairwise(self.results[camera]) if a.term != b.term]

    def audit(self, events: Sequence[Mapping[str, Any]], until: float) -> "Audit":
        """Compares the stream with the cameras' crossings, which alternate and come at a known pace."""
        audit, pace = Audit(), synthetic.CROSSING_SECONDS
        for camera in self.cameras:
            own = (each for each in events if (each["channel"], each["type"]) == (camera, "cross"))
            seen = sorted((each["time"], each["direction"]) for each in own if each["time"] < until)
            first_frame, missing = self.results[camera][0].time, []
            for (before, came), (after, went) in pairwise(seen):
                steps = round((after - before) / pace)
                audit.twice += steps == 0
                audit.wrong += steps > 0 and (came == went) != (steps % 2 == 0)
                missing += [before + (after - before) * step / steps for step in range(1, steps)]
            missing += _beats(seen[0][0], first_frame + _CROSSING_MARGIN, -pace) + _beats(
                seen[-1][0], until - 0.5, pace
            )
            audit.counted += len(seen)
            for moment in missing:
                is_in_gap = any(a - _CROSSING_MARGIN < moment < b + _CROSSING_MARGIN for a, b in self.moves(camera))
                (audit.lost_in_gaps if is_in_gap else audit.lost).append((camera, moment))
        return audit

    def listen(self, stop: threading.Event) -> None:
        with Subscriber(self.nats.address, topics=("det", "status", "event", "count")) as subscriber:
            while not stop.is_set():
                with suppress(TimeoutError):
                    match message := next(subscriber.messages(0.1)):
                        case Frame():
                            result = Result(time.time(), message.time, message.term or 0, message.node)
                            self.results[message.channel].append(result)
                        case Status():
                            self.statuses[message.channel].append(message)
                        case _:
                            self.others.append(message)


@dataclass
class Audit:
    """`lost` are crossings that are missing outside any move of their camera. `wrong` have the wrong direction."""

    counted: int = 0
    twice: int = 0
    wrong: int = 0
    lost: list[tuple[str, float]] = field(default_factory=list)
    lost_in_gaps: list[tuple[str, float]] = field(default_factory=list)


@contextmanager
def open_site(folder: Path, nats: NatsServers, cameras: int, clip: Path | None = None, **top: object) -> Iterator[Site]:
    """The square is always in the zone `yard`, and crosses the line `middle`. `top` are more keys of `site.yaml`."""
    names = [f"cam.{number}" for number in range(cameras)]
    shapes = {"lines": {"middle": [[0.5, 0], [0.5, 1]]}, "zones": {"yard": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    ov.save_model(synthetic.square_finder(), folder / "squares.xml")
    with ExitStack() as stack:
        server = stack.enter_context(CameraServer(folder, {"shuttle": clip or synthetic.shuttle_clip(folder)}))
        each = {name: {"source": server.address("shuttle"), **shapes} for name in names}
        options = {"model": "squares.xml", "fps": FPS, "threads": 1, **top, "cameras": each}
        (folder / "site.yaml").write_text(json.dumps(options, indent=1))
        site, stop = Site(folder, nats, names, stack), threading.Event()
        (reader := threading.Thread(target=site.listen, args=[stop])).start()
        stack.callback(reader.join)
        stack.callback(stop.set)
        yield site


def wait_until(is_so: Callable[[], object], seconds: float = 60) -> float:
    """Returns how long it took."""
    started = time.monotonic()
    while not is_so():
        if time.monotonic() > started + seconds:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.05)
    return time.monotonic() - started


def _beats(start: float, end: float, step: float) -> list[float]:
    return [start + step * number for number in range(1, int((end - start) / step) + 1)]
