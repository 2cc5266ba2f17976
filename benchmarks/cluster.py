"""Three tracking hosts, three NATS servers and nine RTSP cameras, with one fault after another.

It needs nats-server, mediamtx and ffmpeg. It exits with 1 if a crossing is counted twice, or is lost outside a move
of its camera, or if `framebus report` or the `count/` messages disagree with the stream.
"""

import json
import logging
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from framebus import Count
from testkit import COMMAND
from testkit.cluster import Host, Site, open_site, wait_until
from testkit.nats import NatsServers

CAMERAS, HOSTS = 9, 3


@dataclass
class Outcome:
    """The longest gaps of the cameras that moved and of the others, as a reader on NATS sees them."""

    fault: str
    since: float
    until: float
    moved: int
    their_gap: float
    others_gap: float
    settled: float


class Faults:
    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._chance = site, random.Random(seed)
        self.outcomes: list[Outcome] = []

    def round(self) -> list[Callable[[Host], None]]:
        faults = [
            self._kill,
            self._freeze,
            self._stop,
            self._cut_off,
            self._freeze_node,
            self._lose_leader,
            self._lose_nats,
        ]
        return self._chance.sample(faults, len(faults))

    def inflict(self, fault: Callable[[Host], None]) -> None:
        time.sleep(self._chance.uniform(0, 2))  # any phase of the beats and of the key frames
        fault(self._site.hosts[self._chance.choice(sorted(self._site.hosts))])

    def _kill(self, host: Host) -> None:
        with self._measuring("A host is killed", HOSTS - 1):
            host.kill()
        self._join(host)

    def _stop(self, host: Host) -> None:
        with self._measuring("A host is stopped in good order", HOSTS - 1):
            host.process.terminate()
            if host.process.wait():
                raise click.ClickException(f"a host that was stopped has failed:\n{host.log}")
        self._join(host)

    def _join(self, host: Host) -> None:
        with self._measuring("A host starts, and joins", HOSTS):
            self._site.start(host.name)

    def _freeze(self, host: Host) -> None:
        with self._measuring("A host freezes, as in a power cut", HOSTS - 1):
            host.signal_all(signal.SIGSTOP)
        with self._measuring("It thaws", HOSTS):
            host.signal_all(signal.SIGCONT)

    def _freeze_node(self, host: Host) -> None:
        host.signal_all(signal.SIGCONT)  # which finds its processes
        with self._measuring("Only its node freezes", HOSTS - 1):
            next(each for each in host.family if each.cmdline()[-1:] == ["infer_node"]).suspend()
        with self._measuring("Its node is restarted", HOSTS):
            pass

    def _cut_off(self, host: Host) -> None:
        with self._measuring("A host is cut off from NATS", HOSTS - 1):
            host.cut_off()
        with self._measuring("It returns", HOSTS):
            host.cut_off(False)

    def _lose_leader(self, _: Host) -> None:
        with self._measuring("The NATS leader is killed", HOSTS):
            self._site.nats.kill(leader := self._site.nats.leader())
            time.sleep(20)  # an election, and then the time in which a host would be given up
        self._site.nats.start(leader)
        time.sleep(5)

    def _lose_nats(self, _: Host) -> None:
        with self._measuring("All of NATS is away for 10 s", HOSTS):
            self._site.nats.kill()
            time.sleep(10)
            self._site.nats.start()
            time.sleep(20)

    @contextmanager
    def _measuring(self, fault: str, hosts: int) -> Iterator[None]:
        site, since = self._site, time.time()
        yield
        wait_until(lambda: time.time() > since + 1.5 and site.is_even(hosts))
        time.sleep(2)
        until = time.time()
        moves = {camera: [b for _, b in site.moves(camera) if b > since] for camera in site.cameras}
        gaps = [
            max((site.gap(c, since, until) for c in moves if bool(moves[c]) is m), default=0) for m in (True, False)
        ]
        settled = max((moment for each in moves.values() for moment in each), default=since) - since
        self.outcomes.append(Outcome(fault, since, until, sum(map(len, moves.values())), gaps[0], gaps[1], settled))
        click.echo(f"{fault}: {self.outcomes[-1].moved} moved, gaps {gaps[0]:.2f} and {gaps[1]:.2f} s", err=True)


def table(outcomes: list[Outcome], lost: list[tuple[str, float]]) -> Iterator[str]:
    by_fault = defaultdict(list)
    for outcome in outcomes:
        by_fault[outcome.fault].append(outcome)
    yield "| Fault | Times | Cameras moved | Their longest gap | The others' | Settled after | Crossings lost |"
    yield "|---|---|---|---|---|---|---|"
    for fault, each in sorted(by_fault.items()):
        moved = max(one.moved for one in each)
        their_gap, settled = (
            f"{max(getattr(one, key) for one in each):.1f} s" if moved else "" for key in ("their_gap", "settled")
        )
        missing = sum(one.since - 1 < moment < one.until - 1 for one in each for _, moment in lost)
        cells = fault, len(each), moved, their_gap, f"{max(one.others_gap for one in each):.1f} s", settled, missing
        yield f"| {' | '.join(map(str, cells))} |"


def disagreements(site: Site) -> Iterator[str]:
    """Call it when the hosts have stopped."""
    events = site.nats.events()
    if len({event["id"] for event in events}) < len(events):
        yield "an event is in the stream twice"
    stored = Counter((event["channel"], event["direction"]) for event in events if event["type"] == "cross")
    report = subprocess.run([*COMMAND, "report", site.nats.address, "--format=json"], capture_output=True, check=True)
    rows = json.loads(report.stdout)
    if {(row["channel"], row["direction"]): row["count"] for row in rows if row["type"] == "cross"} != stored:
        yield "the report's crossings are not the stream's"
    if (peak := max(row["peak_inside"] or 0 for row in rows)) != 1:
        yield f"the report has {peak} squares in a zone at once"


def stale_counts(site: Site) -> Iterator[str]:
    """Call it while all is quiet. A crossing may come between the two readings."""
    latest = {message.channel: message for message in site.others if isinstance(message, Count)}
    stored = Counter(event["channel"] for event in site.nats.events() if event["type"] == "cross")
    for camera in site.cameras:
        line = latest[camera].lines["middle"]
        if not 0 <= stored[camera] - line["in"] - line["out"] <= 1:
            yield f"count/{camera}/ has {line['in'] + line['out']} crossings, and the stream {stored[camera]}"


@click.command(help=__doc__)
@click.option("--minutes", default=10.0, help="It goes on until the round of faults is through.")
@click.option("--seed", default=0)
@click.option("--keep", type=click.Path(path_type=Path), help="A folder for the logs.")
def main(minutes: float, seed: int, keep: Path | None) -> None:
    logging.getLogger("framebus").disabled = True
    with ExitStack() as stack:
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        nats = stack.enter_context(NatsServers(folder, 3))
        nats.start()
        site = stack.enter_context(open_site(folder, nats, CAMERAS))
        for name in "abc":
            site.start(name)
        wait_until(lambda: site.is_even(HOSTS))
        time.sleep(5)
        faults, started = Faults(site, seed), time.time()
        while time.time() < started + 60 * minutes:
            for fault in faults.round():
                faults.inflict(fault)
        time.sleep(32)  # a host reads its cameras' totals again every 30 s
        complaints, until = list(stale_counts(site)), time.time()
        for host in site.hosts.values():
            host.process.terminate()
        for host in site.hosts.values():
            host.process.wait()
        audit = site.audit(nats.events(), until)
        complaints += disagreements(site)
    print(*table(faults.outcomes, audit.lost_in_gaps), sep="\n")
    crossings = audit.counted - audit.twice + len(audit.lost_in_gaps) + len(audit.lost)
    print(
        f"\n{(until - started) / 60:.1f} minutes, {crossings} crossings: {audit.counted} counted, {audit.twice} twice, "
        f"{audit.wrong} in the wrong direction, {len(audit.lost_in_gaps)} lost in a move, {len(audit.lost)} elsewhere."
    )
    print(*complaints, *(f"lost: {camera} at {time.ctime(moment)}" for camera, moment in audit.lost), sep="\n")
    sys.exit(bool(complaints or audit.twice or audit.wrong or audit.lost))


if __name__ == "__main__":
    main()
