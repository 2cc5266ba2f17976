"""A subscriber's sockets. Each node has its own, so that a silent node can be identified, and a cluster has one."""

import logging
import time
from collections import deque
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING

import zmq

from framebus.cluster.address import Cluster
from framebus.keys import KeyFile, public_key, secret_key
from framebus.messages import ALIVE_TOPIC

if TYPE_CHECKING:
    from framebus.cluster.receiver import Receiver

log = logging.getLogger("framebus")

SILENCE_SECONDS = 3.0

Delivery = tuple[str, list[bytes]]
"""An endpoint, and the parts of a message from it."""


@dataclass
class _Connection:
    endpoint: str
    socket: "zmq.Socket[bytes]"
    cause_of_silence: str = "its node is down or starting, or does not accept our key"
    last_received: float = field(default_factory=time.monotonic)
    silent: bool = False


class Inbox:
    def __init__(
        self,
        context: "zmq.Context[zmq.Socket[bytes]]",
        endpoints: list[str],
        topics: list[bytes],
        keys: tuple[KeyFile, KeyFile] | None,
        receive_buffer: int | None,
        cluster: Cluster | None = None,
    ) -> None:
        self._connections = [_Connection(endpoint, context.socket(zmq.SUB)) for endpoint in endpoints]
        for connection in self._connections:
            socket = connection.socket
            socket.ipv6, socket.rcvbuf = "[" in connection.endpoint, receive_buffer or -1
            # A SUB socket sends nothing, so only TCP keep-alive can detect a host that lost power.
            socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 5
            socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 2, 3
            if keys:
                socket.curve_secretkey, socket.curve_serverkey = secret_key(keys[0]), public_key(keys[1])
                socket.curve_publickey = public_key(keys[0])
            for prefix in (ALIVE_TOPIC, *topics):
                socket.subscribe(prefix)
            try:
                socket.connect(connection.endpoint)
            except zmq.ZMQError:
                raise ValueError(
                    f"{connection.endpoint!r} is not an endpoint: write tcp://HOST:PORT or ipc://PATH"
                ) from None
        self._receiver = _receiver_for(context, cluster, topics) if cluster else None
        if self._receiver:
            cause = "NATS or all its hosts are down, or it refuses our login"
            self._connections.append(_Connection(str(cluster), self._receiver.socket, cause))
        self._round_robin = deque(self._connections)
        self.sockets = [connection.socket for connection in self._connections]

    @property
    def silent(self) -> list[str]:
        return [connection.endpoint for connection in self._connections if connection.silent]

    def close(self) -> None:
        """The context's owner closes the sockets."""
        if self._receiver:
            self._receiver.close()

    def take(self) -> Delivery | None:
        """Returns a queued message, taking the nodes in turn. A node with queued messages is never silent."""
        for _ in self._connections:
            self._round_robin.rotate()
            connection = self._round_robin[0]
            while connection.socket.poll(0):
                parts = connection.socket.recv_multipart()
                if connection.silent:
                    log.info("%s is back", connection.endpoint)
                connection.last_received, connection.silent = time.monotonic(), False
                if parts[0] != ALIVE_TOPIC:
                    return connection.endpoint, parts
            if not connection.silent and time.monotonic() - connection.last_received > SILENCE_SECONDS:
                connection.silent = True
                log.warning("%s is silent: %s", connection.endpoint, connection.cause_of_silence)
        return None


def _receiver_for(context: "zmq.Context[zmq.Socket[bytes]]", cluster: Cluster, topics: list[bytes]) -> "Receiver":
    if not ((spec := find_spec("nats")) and spec.origin):  # any folder of that name has a spec, with no origin
        raise ValueError("a nats:// address needs the extra `cluster`: run `pip install 'nats-py[nkeys]>=2.17'`")
    from framebus.cluster.receiver import Receiver

    return Receiver(context, cluster, topics)
