"""Receive the messages of one node, several or a cluster, with blocking calls or with asyncio."""

import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import NamedTuple, Self

import zmq

from framebus.cluster.address import Cluster, NatsLogin, split_endpoints
from framebus.cluster.terms import Terms
from framebus.inbox import Inbox
from framebus.keys import KeyFile
from framebus.messages import KINDS, Frame, Message, Status, check_channel, parse, topic
from framebus.relay import POLL_SECONDS, Relay


class _Place(NamedTuple):
    node: str
    seq: int
    term: int | None


class Subscriber:
    """Iterate over it for each analysed `Frame`. It may start before the node, and reconnects after a restart.

    Args:
        endpoint: A node's `--publish` endpoint, a list of them, or a cluster's `nats://` address.
        channels: The channels to receive. The default is all.
        topics: What `messages` yields: any of det, status, event, count and preview.
        newest_only: A reader that is slower than the node gets each channel's latest frame, not a backlog.
            It still gets every event, and every change of a state or a count.
        secret_key, server_key: For a node that encrypts, the subscriber's secret key file and the node's public one.
        receive_buffer: The bytes that the kernel may hold for each endpoint. By default, several megabytes.
        nats: For a cluster, the login and the TLS files.

    Attributes:
        statuses: The latest `Status` read for each channel.
        missed: How many frames were published but not received, counted from gaps in `seq`.
    """

    def __init__(
        self,
        endpoint: str | Iterable[str],
        channels: Iterable[str] | None = None,
        *,
        topics: Iterable[str] = ("det", "status"),
        newest_only: bool = False,
        secret_key: KeyFile | None = None,
        server_key: KeyFile | None = None,
        receive_buffer: int | None = None,
        nats: NatsLogin | None = None,
    ) -> None:
        address, endpoints = split_endpoints(_as_list(endpoint, "endpoints"))
        cluster = Cluster.parse(address, nats) if address else None
        prefixes = _prefixes(_as_list(topics, "topics"), channels)
        if bool(secret_key) != bool(server_key):
            raise ValueError("the secret key and the server key go together")
        self.statuses: dict[str, Status] = {}
        self.missed = 0
        self._last: dict[tuple[str, str], _Place] = {}
        self._terms = Terms()
        self._awaitables: list[zmq.asyncio.Socket] = []
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        try:
            keys = (secret_key, server_key) if secret_key and server_key else None
            self._inbox = Inbox(self._context, endpoints, prefixes, keys, receive_buffer, cluster)
        except ValueError:
            self._context.destroy(linger=0)
            raise
        self._source = Relay(self._context, self._inbox) if newest_only else self._inbox

    @property
    def silent(self) -> list[str]:
        """The endpoints that, as of the last read, had sent nothing for 3 s. Each is also logged as a warning."""
        return self._inbox.silent

    def receive(self, timeout: float | None = None) -> Frame:
        """Return the next frame, or raise `TimeoutError` if none comes in `timeout` seconds."""
        return next(message for message in self.messages(timeout) if isinstance(message, Frame))

    def messages(self, timeout: float | None = None) -> Iterator[Message]:
        """Yield the messages of all `topics`. Raise `TimeoutError` after `timeout` seconds without a frame."""
        since = time.monotonic()
        while True:
            if message := self._take():
                yield message
                since = time.monotonic() if isinstance(message, Frame) else since
                continue
            left = math.inf if timeout is None else since + timeout - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"no frame in {timeout} s")
            zmq.select(self._source.sockets, [], [], max(0.001, min(left, POLL_SECONDS)))

    def close(self) -> None:
        if isinstance(self._source, Relay):
            self._source.close()
        self._inbox.close()
        for socket in self._awaitables:
            socket.close(linger=0)
        self._context.destroy(linger=0)

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        return self.receive()

    def __aiter__(self) -> AsyncIterator[Frame]:
        return self

    async def __anext__(self) -> Frame:
        import asyncio  # imported late, to save 4 MB in every decoder

        import zmq.asyncio

        self._awaitables = self._awaitables or list(map(zmq.asyncio.Socket.from_socket, self._source.sockets))
        await asyncio.sleep(0)  # a steady stream must not starve the other tasks
        while not isinstance(message := self._take(), Frame):
            if message is None:
                poller = zmq.asyncio.Poller()
                for socket in self._awaitables:
                    poller.register(socket, zmq.POLLIN)
                await poller.poll(round(POLL_SECONDS * 1000))
        return message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _take(self) -> Message | None:
        while delivery := self._source.take():
            endpoint, parts = delivery
            if self._terms.admits(message := parse(parts), time.monotonic()):
                break
        else:
            return None
        if isinstance(message, Status):
            self.statuses[message.channel] = message
        if not isinstance(message, Frame):
            return message
        stream = endpoint if message.term is None else "", message.channel
        if (last := self._last.get(stream)) and last.term == message.term:
            self.missed += message.seq - last.seq - 1 if last.node == message.node else message.seq
        self._last[stream] = _Place(message.node, message.seq, message.term)
        return message


def _as_list(values: str | Iterable[str], name: str) -> list[str]:
    if not (listed := [values] if isinstance(values, str) else list(dict.fromkeys(map(str, values)))):
        raise ValueError(f"the list of {name} is empty")
    return listed


def _prefixes(kinds: list[str], channels: Iterable[str] | None) -> list[bytes]:
    """The topic prefixes. `det/` is last, because that subscription starts a node with `--wait-for-subscriber`."""
    if unknown := set(kinds) - KINDS.keys():
        raise ValueError(f"there is no topic {min(unknown)!r}, only {', '.join(KINDS)}")
    kinds = sorted(kinds, key="det".__eq__)
    if channels is None:
        return [f"{kind}/".encode() for kind in kinds]
    names = list(map(check_channel, _as_list(channels, "channels")))
    return [topic(kind, name) for kind in kinds for name in names]
