"""The socket that subscribers connect to."""

import errno
import logging
import os
import secrets
import socket
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self

import msgpack
import zmq

from common.errors import AddressInUse, UsageError
from common.sanitize import redact
from framebus import messages

QUEUE_LIMIT = 10_000  # messages held for one subscriber; a slower one misses the newest
_LINGER_MS = 1000
_MAX_SUBSCRIPTION_BYTES = 1024


class Mirror(Protocol):
    """A second way out for every message: a cluster."""

    @property
    def watched(self) -> frozenset[bytes]:
        """The topic prefixes of the previews that its readers want."""

    def send(self, kind: str, channel: str, body: Mapping[str, Any], payload: bytes) -> None: ...


class Publisher:
    """An XPUB socket: a PUB that also receives subscriptions. With no endpoint, messages are packed but not sent."""

    _node_prefix = ""

    def __init__(
        self,
        context: "zmq.Context[zmq.Socket[bytes]]",
        endpoint: str | None,
        secret_key: str | None = None,
        allowed_keys: str | None = None,
        mirror: Mirror | None = None,
    ) -> None:
        self._endpoint, self._is_bound, self._mirror = endpoint, False, mirror
        self._node = self._node_prefix + secrets.token_hex(6)
        self._sent: Counter[bytes] = Counter()
        self._pack = msgpack.Packer().pack
        self.subscriptions: set[bytes] = set()
        with ExitStack() as stack:
            guard = stack.enter_context(ExitStack())  # it outlasts the socket
            self.socket = stack.enter_context(context.socket(zmq.XPUB))
            self._configure()
            self.socket.maxmsgsize = _MAX_SUBSCRIPTION_BYTES
            if secret_key or allowed_keys:
                from common.publish.encryption import encrypted

                guard.enter_context(encrypted(self.socket, secret_key, allowed_keys))
            try:
                if self._endpoint:
                    self._bind(self._endpoint)
            except (zmq.ZMQError, OSError) as error:
                raise (AddressInUse if error.errno == errno.EADDRINUSE else UsageError)(
                    f"cannot publish on {redact(str(endpoint))}: {os.strerror(error.errno or errno.EINVAL)}. "
                    "It must be a free tcp://ADDRESS:PORT of this host, or ipc://PATH"
                ) from None
            self._close = stack.pop_all().close

    def _configure(self) -> None:
        self.socket.sndhwm, self.socket.linger = QUEUE_LIMIT, _LINGER_MS

    def bind_private(self, endpoint: str) -> None:
        """Also publish on an ipc:// endpoint in a private folder, unencrypted. Call it after `wait_for_subscriber`.

        An endpoint keeps the options that the socket had when it was bound, so the public one stays encrypted.
        """
        self.socket.curve_server = False
        self._bind(endpoint)

    def publish(self, kind: str, channel: str, body: Mapping[str, object]) -> bytes:
        """Send a message, and return its payload. Any header that `body` has is replaced by our own."""
        payload = self._send(messages.topic(kind, channel), channel, body)
        if self._mirror:
            self._mirror.send(kind, channel, body, payload)
        return payload

    def _send(self, topic: bytes, channel: str, body: Mapping[str, object]) -> bytes:
        header = {"v": messages.VERSION, "channel": channel, "node": self._node, "seq": self._sent[topic]}
        self._sent[topic] += 1
        payload: bytes = self._pack({**header, **body, **header})
        if self._is_bound:
            self._transmit((topic, payload))
        return payload

    def _transmit(self, parts: tuple[bytes, bytes]) -> None:
        self.socket.send_multipart(parts)

    def publish_alive(self) -> None:
        """Sent only to those who subscribe to exactly this topic. A node with no channels would otherwise seem dead."""
        if messages.ALIVE_TOPIC in self.subscriptions:
            self._send(messages.ALIVE_TOPIC, "", {})

    @property
    def watched(self) -> frozenset[bytes]:
        """The topic prefixes that anyone has subscribed to."""
        return frozenset(self.subscriptions).union(self._mirror.watched if self._mirror else ())

    def is_watched(self, channel: str) -> bool:
        return asks_for_previews(chain(self.subscriptions, self._mirror.watched if self._mirror else ()), channel)

    def wait_for_subscriber(self, *stop_fds: int) -> bool:
        """Block until someone subscribes to detections. False if one of `stop_fds` becomes readable first."""
        logging.info("waiting for a subscriber")
        while not any(b"det/".startswith(prefix[:4]) for prefix in self.subscriptions):
            if set(stop_fds) & set(zmq.select([self.socket, *stop_fds], [], [])[0]):
                return False
            self.read_subscriptions()
        return True

    def read_subscriptions(self) -> None:
        while self.socket.poll(0):
            self._read_subscription()

    def _read_subscription(self) -> None:
        """ZeroMQ reports a prefix's first subscriber, and the departure of its last."""
        news = self.socket.recv()
        if news.startswith(b"\x01"):
            self.subscriptions.add(news[1:])
        else:
            self.subscriptions.discard(news[1:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()
        if self._endpoint and (path := _ipc_path(self._endpoint)) and path.is_socket():
            path.unlink()

    def _bind(self, endpoint: str) -> None:
        if path := _ipc_path(endpoint):  # ZeroMQ would delete whatever is there, in use or not
            with socket.socket(socket.AF_UNIX) as probe, suppress(FileNotFoundError):
                if probe.connect_ex(str(path)) == 0:
                    raise zmq.ZMQError(errno.EADDRINUSE)
                if path.lstat() and not path.is_socket():
                    raise zmq.ZMQError(errno.EEXIST)
        self.socket.ipv6 = "[" in endpoint
        self.socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        self._is_bound = True


def asks_for_previews(prefixes: Iterable[bytes], channel: str) -> bool:
    """Someone who subscribes to everything has not asked for pictures."""
    topic = messages.topic("preview", channel)
    return any(prefix.startswith(b"preview/") and topic.startswith(prefix) for prefix in prefixes)


def _ipc_path(endpoint: str) -> Path | None:
    return Path(endpoint.removeprefix("ipc://")) if endpoint.startswith("ipc://") else None
