"""One host's decisions: which cameras it runs, and what it writes to the bucket. It has no sockets and no clock."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from framebus_tools.cluster.leasing.assignment import assign, most_for
from framebus_tools.cluster.leasing.roster import Roster, Write, host_key, lease_key
from framebus_tools.cluster.records import Beat, Lease

BEAT_SECONDS = 1.0
ECHO_SECONDS = 2.5  # with no echo of our own beats for this long, we know nothing of anyone else's
PATIENCE_SECONDS = 4.8  # just under five beats
_FIRST_FRAME_SECONDS = 12.0  # longer than the time between key frames
_FORGET_SECONDS = 600.0


@dataclass(frozen=True)
class Situation:
    """What a host knows of itself.

    Attributes:
        cameras: Those of its site.
        starved: Those that it has found no decoder for.
        first_frames: For each camera, a term and the Unix time of its first frame.
        failures: For each camera, the last term in which it could not be opened.
    """

    beat: Beat
    cameras: Collection[str]
    starved: Collection[str] = ()
    first_frames: Mapping[str, tuple[int, float]] = field(default_factory=dict)
    failures: Mapping[str, int] = field(default_factory=dict)


class Member:
    """`now` is any clock in seconds. It judges its peers only while its own beats come back, in order with theirs.

    So when NATS holds an election, or is away, nobody seems dead.

    Attributes:
        held: The cameras that run here, each with the lease that it was given. One runs until it is displaced.
        unassigned: The cameras that no host has room for, with their last terms, if this host is the one to say so.
    """

    def __init__(self, host: str) -> None:
        self.host = host
        self.held: Mapping[str, Lease] = {}
        self.unassigned: Mapping[str, int] = {}
        self.begin_reading()

    def begin_reading(self) -> None:
        """The bucket is about to be read from its start."""
        self.roster, self._echo_at, self._echoes_since = Roster(), -math.inf, math.inf

    def note_echo(self, now: float) -> None:
        """Our own beat has come back, after all that was written before it."""
        if now - self._echo_at > ECHO_SECONDS:
            self._echoes_since = now
        self._echo_at = now

    def is_informed(self, now: float) -> bool:
        return now - self._echo_at <= ECHO_SECONDS

    def step(self, situation: Situation, now: float, unix_time: float) -> list[Write]:
        if not self.is_informed(now):
            return []
        self.held = dict(self._still_held(situation))
        has_met_peers = self._echo_at - self._echoes_since >= BEAT_SECONDS / 2  # which may have started with us
        claims = self._claims(situation, unix_time) if has_met_peers else []
        updates = {write.key: write for write in self._lease_updates(situation, unix_time)}
        return [*self._deaths(), *updates.values(), *(claim for claim in claims if claim.key not in updates)]

    def gone_hosts(self) -> list[str]:
        """Those that have been dead or stopped for so long that their keys can go."""
        heard = self.roster.heard
        return [h for h in heard if not self.roster.is_alive(h) and self._echo_at - heard[h] > _FORGET_SECONDS]

    def awaits_successors(self) -> bool:
        """Whether any camera that runs here is being taken, or could be."""
        leases = Counter(lease.host for lease in self.roster.leases.values())
        has_room = any(leases[host] < most_for(beat) for host, beat in self._ready().items())
        return any(has_room or self.roster.lease(camera).host in self._ready() for camera in self.held)

    def living_hosts(self) -> dict[str, Beat]:
        return {host: beat for host, beat in self.roster.hosts.items() if beat.is_alive}

    def _ready(self) -> dict[str, Beat]:
        return {host: beat for host, beat in self.roster.hosts.items() if beat.state == "ready"}

    def _still_held(self, situation: Situation) -> Iterator[tuple[str, Lease]]:
        for camera in situation.cameras:
            lease, ours = self.roster.lease(camera), self.held.get(camera)
            if camera in situation.starved:
                continue
            if lease.host == self.host and (ours is None or lease.term >= ours.term):
                yield camera, lease
            elif ours and not lease.displaces(ours):
                yield camera, ours

    def _deaths(self) -> Iterator[Write]:
        for host, beat in self.roster.hosts.items():
            if beat.is_alive and self._echo_at - max(self.roster.heard[host], self._echoes_since) > PATIENCE_SECONDS:
                yield self.roster.write(host_key(host), replace(beat, state="dead"))

    def _lease_updates(self, situation: Situation, unix_time: float) -> Iterator[Write]:
        for camera, lease in self.roster.leases.items():
            if lease.host == self.host and camera not in self.held:
                yield self.roster.write(lease_key(camera), replace(lease, host=""))
        for camera, ours in self.held.items():
            lease = self.roster.lease(camera)
            if lease.term < ours.term:  # NATS has lost its data
                yield self.roster.write(lease_key(camera), ours)
            elif lease == ours and lease.since is None:
                term, first_frame = situation.first_frames.get(camera, (None, 0.0))
                is_overdue = unix_time - lease.term / 1000 > _FIRST_FRAME_SECONDS
                if term == lease.term:
                    yield self.roster.write(lease_key(camera), lease.beginning(first_frame, unix_time))
                elif not lease.has_failed and (is_overdue or situation.failures.get(camera) == lease.term):
                    yield self.roster.write(lease_key(camera), replace(lease, has_failed=True))

    def _claims(self, situation: Situation, unix_time: float) -> list[Write]:
        """Hosts with different files would never agree on a plan, so each kind leaves the others' cameras alone."""
        roster, site, ready = self.roster, situation.beat.site, self._ready()
        alike = {host: beat for host, beat in ready.items() if beat.site == site}
        owners = {camera: roster.lease(camera).host for camera in situation.cameras}
        cameras = [camera for camera, host in owners.items() if host in alike or host not in ready]
        plan = assign(cameras, alike, owners)
        left_out = [
            each for each in cameras if not (each in plan or each in self.held or roster.is_alive(owners[each]))
        ]
        is_first = self.host == min(alike, default=None)
        self.unassigned = {camera: roster.lease(camera).term for camera in left_out if is_first}
        if roster.hosts.get(self.host, situation.beat).site != site or situation.beat.state != "ready":
            return []
        return [
            roster.write(lease_key(camera), roster.lease(camera).claimed(self.host, unix_time))
            for camera, host in plan.items()
            if host == self.host and owners[camera] != host and camera not in situation.starved
        ]
