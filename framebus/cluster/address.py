"""Where a cluster's NATS servers are, how to log in to them, and the subjects of its messages."""

import re
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Self
from urllib.parse import unquote

ALIVE_SUBJECT = "framebus-cluster.alive"
PREVIEWS_SUBJECT = "framebus-cluster.previews"  # a reader repeats here the topics of the previews that it wants

_SCHEME = re.compile(r"(?i)\s*(nats|tls)://")
_SERVER = re.compile(
    r"(?i)((?P<scheme>nats|tls)://)?((?P<login>.*)@)?(?P<host>[\w.-]+|\[[\da-f:.]+\])(:(?P<port>\d{1,5}))?/?"
)

File = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class NatsLogin:
    """Give a `user` and a `password`, a `token`, or a `creds` file. `ca`, or `cert` and `key`, turn TLS on."""

    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    creds: File | None = None
    ca: File | None = None
    cert: File | None = None
    key: File | None = None


@dataclass(frozen=True)
class Cluster:
    """`servers` have no login in them, so they may be logged."""

    servers: tuple[str, ...]
    login: NatsLogin

    @classmethod
    def parse(cls, address: str, login: NatsLogin | None = None) -> Self:
        """A login in the address overrides `login`."""
        login, servers, scheme = login or NatsLogin(), [], ""
        for text in address.split(","):
            match = _SERVER.fullmatch(text.strip())
            if not match or not (scheme := match["scheme"] or scheme) or not 0 < int(match["port"] or 1) < 1 << 16:
                raise ValueError("a cluster's address is nats://HOST[:PORT], with commas between servers")
            if match["login"] and "@" not in address.partition(",")[0]:  # then the first server is part of a password
                raise ValueError("a NATS login goes before the first server, with %2C for a comma")
            servers.append(f"{scheme.lower()}://{match['host']}:{match['port'] or 4222}")
            name, colon, password = map(unquote, (match["login"] or "").partition(":"))
            if colon or (name and login.password):
                login = replace(login, user=name, password=password or login.password)
            elif name:
                login = replace(login, token=name)
        if bool(login.user) != bool(login.password):
            raise ValueError("a NATS user and its password go together")
        if login.key and not login.cert:
            raise ValueError("a NATS key needs its certificate")
        return cls(tuple(dict.fromkeys(servers)), login)

    def __str__(self) -> str:
        return ",".join(self.servers)


def is_cluster(address: object) -> bool:
    return isinstance(address, str) and bool(_SCHEME.match(address))


def split_endpoints(endpoints: list[str]) -> tuple[str, list[str]]:
    """A cluster's address, which may be empty, and ZeroMQ's endpoints. All NATS servers are of one cluster."""
    servers: list[str] = []
    others: list[str] = []
    for endpoint in endpoints:
        (servers if is_cluster(endpoint) or (servers and "://" not in endpoint) else others).append(endpoint)
    return ",".join(servers), others


def subject(kind: str, channel: str) -> str:
    return f"framebus.{kind}.{channel.replace('.', '~')}"


def topic_of(subject: str) -> bytes:
    return "{1}/{2}/".format(*subject.split(".")).replace("~", ".").encode()
