"""The hosts of a cluster and their cameras, for `framebus status`."""

import time
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace
from nats.aio.client import Client
from nats.js.errors import NotFoundError
from natsort import natsorted

from framebus.cluster.background import Background
from framebus.cluster.connection import FAILURES, Connector
from framebus_tools.cluster.jetstream import BUCKET, jetstream, watching, why
from framebus_tools.cluster.leasing import roster
from framebus_tools.cluster.leasing.member import ECHO_SECONDS
from framebus_tools.cluster.leasing.roster import Roster
from framebus_tools.cluster.records import Beat


class HostLine(NamedTuple):
    beat: Beat
    cameras: list[str]


class HostMonitor:
    """It follows the bucket on a thread of its own, and writes nothing. `failure` says why it cannot."""

    def __init__(self, connector: Connector) -> None:
        self._roster, self._beat_at = Roster(), dict[str, float]()
        self._connector, self.failure = connector, ""
        self._background = Background(connector.keep_running(self._follow))

    @property
    def has_host(self) -> bool:
        return any(line.beat.is_alive for line in self.hosts())

    def hosts(self) -> list[HostLine]:
        """A host that we have not heard lately is dead, also if it has no peer left to say so."""
        known, now, cameras = self._roster, time.monotonic(), defaultdict[str, list[str]](list)
        for camera, lease in natsorted(known.leases.copy().items()):
            cameras[lease.host].append(camera)
        lines = []
        for host, beat in known.hosts.copy().items():
            is_heard = now - self._beat_at.get(roster.host_key(host), -ECHO_SECONDS) < ECHO_SECONDS
            if beat.state != "stopped":
                lines.append(HostLine(beat if is_heard else replace(beat, state="dead"), cameras[host]))
        return natsorted(lines, key=lambda line: (line.beat.state == "dead", line.beat.name))

    def close(self) -> None:
        self._background.close()

    async def _follow(self, client: Client) -> None:
        try:
            bucket, known = await jetstream(client).key_value(BUCKET), Roster()
            async with watching(bucket, roster.KEYS, 2 * ECHO_SECONDS) as watcher:
                while client.is_connected:
                    if not (entry := await watcher.updates(2 * ECHO_SECONDS)):
                        self._roster, self.failure = known, ""
                        continue
                    known.note(entry.key, roster.decode(entry.key, entry.value), entry.revision or 0, 0.0)
                    if known is self._roster and entry.key.startswith(roster.host_key("")):
                        self._beat_at[entry.key] = time.monotonic()
        except (NotFoundError, TimeoutError):  # no host has been there yet, none is left, or we may not ask
            self.failure = self._connector.denial
        except FAILURES as error:
            self.failure = why(error)
