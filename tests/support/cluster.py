"""A cluster on loopback, and logins for a NATS server in operator mode."""

import base64
import json
import re
import secrets
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from framebus import Event
from tests.support.media import ROOT
from tests.support.processes import program, wait_for


@pytest.fixture
def cluster(tmp_path):
    """cluster(servers, cameras) has NATS servers that have not started, and no host."""
    from testkit.cluster import open_site  # these need the extra `cluster`
    from testkit.nats import NatsServers

    program("nats-server"), program("mediamtx")
    with ExitStack() as stack:

        def make(servers, cameras, config="", advertise=False, **top):
            nats = stack.enter_context(NatsServers(tmp_path, servers, config, advertise))
            return stack.enter_context(open_site(tmp_path, nats, cameras, **top))

        yield make
    for log in sorted(tmp_path.glob("host-*.log")):
        print(f"--- {log.name}\n{log.read_text()}")
        assert "Traceback" not in log.read_text()


def terms(site):
    return {camera: results[-1].term for camera, results in site.results.items()}


def crossings(site):
    return Counter(each.channel for each in site.others if isinstance(each, Event) and each.type == "cross")


def wait_for_crossings(site, more=2):
    before = crossings(site)
    wait_for(lambda: all(crossings(site)[camera] >= before[camera] + more for camera in site.cameras), 60)


def manuals_users():
    """Each one's password is `secret`."""
    manual = (ROOT / "docs/cluster.md").read_text()
    users = re.search(r"```text\n(authorization.*?)```", manual, re.DOTALL)[1]
    return f"HOST_PASSWORD: secret\nREADER_PASSWORD: secret\n{users}"


def as_user(name, nats):
    return nats.address.replace("//", f"//{name}:secret@")


class Operator:
    """`config` makes a server trust it. It has one account, with JetStream."""

    def __init__(self):
        operator, system, self._account = _key("OPERATOR"), _key("ACCOUNT"), _key("ACCOUNT")
        accounts = {
            _name(system): _jwt(operator, system, "account", limits=_UNLIMITED),
            _name(self._account): _jwt(operator, self._account, "account", limits=_UNLIMITED | _JETSTREAM),
        }
        self.config = f"operator: {_jwt(operator, operator, 'operator')}\nsystem_account: {_name(system)}\n"
        self.config += f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}"

    def creds(self, **claims):
        """A new user's .creds file."""
        jwt = _jwt(self._account, user := _key("USER"), "user", claims, subs=-1, data=-1, payload=-1)
        return (
            f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n"
            f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
        )


_UNLIMITED = dict.fromkeys(("subs", "data", "payload", "conn"), -1)
_JETSTREAM = dict.fromkeys(("mem_storage", "disk_storage", "streams", "consumer"), -1)


def _key(role):
    import nkeys

    return nkeys.from_seed(nkeys.encode_seed(secrets.token_bytes(32), getattr(nkeys, f"PREFIX_BYTE_{role}")))


def _name(key):
    return key.public_key.decode()


def _jwt(issuer, subject, kind, claims=None, **nats):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iat": int(time.time()), "iss": _name(issuer), "sub": _name(subject), **(claims or {})}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": {"type": kind, "version": 2, **nats}}
    signed = b".".join(encoded(json.dumps(each).encode()) for each in parts)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()
