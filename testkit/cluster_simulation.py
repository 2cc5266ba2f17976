"""The hosts' own rules, with a bucket in memory and a made-up clock."""

import random
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from framebus_tools.cluster.leasing.member import BEAT_SECONDS, Member, Situation
from framebus_tools.cluster.leasing.roster import Write, host_key
from framebus_tools.cluster.records import Beat, Lease

STEP_SECONDS = 0.5
OPENING_SECONDS = 2.0  # from taking a camera to its first frame


@dataclass
class SimulatedHost:
    """`read` is how far it has come in the bucket's log, or None if it has to start again."""

    member: Member
    beat: Beat
    cameras: Collection[str]
    beat_due: float
    is_cut_off: bool = False
    read: int | None = None
    opened: dict[str, tuple[int, float]] = field(default_factory=dict)

    def runs(self, now: float) -> list[str]:
        return [camera for camera in self.member.held if self.opened[camera][1] <= now]


class Simulation:
    """In each step all hosts decide on what they have read before any of them writes, so their claims collide."""

    def __init__(self, cameras: int, seed: int = 0) -> None:
        self.cameras = [f"cam.{number}" for number in range(cameras)]
        self.hosts: dict[str, SimulatedHost] = {}
        self.now, self.is_up, self.changed_at = 1e9, True, 0.0
        self.writes: Counter[int] = Counter()  # by the second, with those that failed
        self.claims, self.steps, self.step_seconds = 0, 0, 0.0
        self._chance, self._bucket, self._log = random.Random(seed), dict[str, Write](), list[Write]()

    def join(self, capacity: int | None = None, site: str = "", cameras: Collection[str] | None = None) -> str:
        name = f"{self._chance.getrandbits(48):012x}"
        due = self.now + self._chance.random() * BEAT_SECONDS
        self.hosts[name] = SimulatedHost(
            Member(name), Beat(name, "ready", site, capacity), cameras or self.cameras, due
        )
        return name

    def stop(self, name: str) -> None:
        host = self.hosts[name]
        host.beat, host.beat_due = replace(host.beat, state="leaving"), self.now

    def wipe(self) -> None:
        self._bucket.clear()
        for host in self.hosts.values():
            host.read = None

    def running(self) -> Counter[str]:
        """On how many hosts each camera gives results."""
        return Counter(camera for host in self.hosts.values() for camera in host.runs(self.now))

    def loads(self) -> list[int]:
        return [len(host.member.held) for host in self.hosts.values()]

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds / STEP_SECONDS)):
            self.now += STEP_SECONDS
            hosts = self._chance.sample(list(self.hosts.values()), len(self.hosts))
            for host in hosts:
                host.read = None if host.is_cut_off or not self.is_up else host.read
            for write in [write for host in hosts if self.is_up and not host.is_cut_off for write in self._step(host)]:
                self.writes[int(self.now)] += 1
                if (held := self._bucket.get(write.key)) is None or write.revision == held.revision:
                    self._put(write.key, write.value)

    def _step(self, host: SimulatedHost) -> list[Write]:
        member, key = host.member, host_key(host.member.host)
        if host.read is None:
            member.begin_reading()
            news = list(self._bucket.values())
        else:
            news = self._log[host.read :]
        if is_beat := self.now >= host.beat_due:
            host.beat_due = self.now + BEAT_SECONDS
            self.writes[int(self.now)] += 1
            news.append(self._put(key, host.beat))
        host.read = len(self._log)
        for each in news:
            member.roster.note(*each, self.now)
        if is_beat:
            member.note_echo(self.now)
        if not is_beat and all(isinstance(each.value, Beat) and each.value.state == "ready" for each in news):
            return []
        first_frames = {camera: opened for camera, opened in host.opened.items() if opened[1] <= self.now}
        before, started = member.held.keys(), time.process_time()
        writes = member.step(Situation(host.beat, host.cameras, (), first_frames), self.now, self.now)
        self.steps, self.step_seconds = self.steps + 1, self.step_seconds + time.process_time() - started
        if before != member.held.keys():
            self.changed_at = self.now
        for camera, lease in member.held.items():
            if camera not in before or host.opened[camera][0] != lease.term:
                host.opened[camera] = lease.term, self.now + OPENING_SECONDS * (camera not in before)
        if host.beat.state == "leaving" and not member.awaits_successors():
            self._put(key, replace(self.hosts.pop(member.host).beat, state="stopped"))
        return writes

    def _put(self, key: str, value: Beat | Lease) -> Write:
        earlier = self._bucket[key].value if key in self._bucket else Lease()
        self.claims += isinstance(value, Lease) and isinstance(earlier, Lease) and value.term > earlier.term
        self._bucket[key] = entry = Write(key, value, len(self._log) + 1)
        self._log.append(entry)
        return entry
