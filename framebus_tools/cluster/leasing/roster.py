"""The hosts and the leases, as one reader has seen them in the bucket."""

import logging
from typing import NamedTuple

import msgspec

from framebus_tools.cluster.records import Beat, Lease

log = logging.getLogger(__name__)

KEYS = "roster.>"
_HOST, _CAMERA = "roster.host.", "roster.camera."
_NO_LEASE = Lease()


class Write(NamedTuple):
    """It succeeds only if the key is still at `revision`, which is 0 for a key that does not exist."""

    key: str
    value: Beat | Lease
    revision: int


def host_key(host: str) -> str:
    return _HOST + host


def lease_key(camera: str) -> str:
    return _CAMERA + in_key(camera)


def in_key(camera: str) -> str:
    return camera.replace(".", "=")


class Roster:
    """`heard` has the time at which each host's latest beat arrived."""

    def __init__(self) -> None:
        self.hosts: dict[str, Beat] = {}
        self.leases: dict[str, Lease] = {}
        self.heard: dict[str, float] = {}
        self._revisions: dict[str, int] = {}

    def note(self, key: str, value: Beat | Lease | None, revision: int, now: float) -> None:
        self._revisions[key] = revision
        if key.startswith(_HOST):
            self.forget(host := key.removeprefix(_HOST))
            if isinstance(value, Beat):
                self.hosts[host], self.heard[host] = value, now
        else:
            self.leases[key.removeprefix(_CAMERA).replace("=", ".")] = value if isinstance(value, Lease) else _NO_LEASE

    def forget(self, host: str) -> None:
        self.hosts.pop(host, None)
        self.heard.pop(host, None)

    def lease(self, camera: str) -> Lease:
        return self.leases.get(camera, _NO_LEASE)

    def is_alive(self, host: str) -> bool:
        return host in self.hosts and self.hosts[host].is_alive

    def write(self, key: str, value: Beat | Lease) -> Write:
        return Write(key, value, self._revisions.get(key, 0))


def decode(key: str, value: bytes | None) -> Beat | Lease | None:
    """None for a key that someone has deleted or overwritten."""
    try:
        return msgspec.json.decode(value, type=Beat if key.startswith(_HOST) else Lease) if value else None
    except (msgspec.DecodeError, UnicodeError) as error:
        log.warning("NATS has a wrong value at %s: %s", key, error)
        return None
