"""Receive a node's messages, in plain code or under asyncio."""

import time
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Self

import zmq
import zmq.asyncio

from framebus.messages import Frame, Status, check_channel, parse, topic
from framebus.relay import Relay


class Subscriber:
    """Iterate over it for each analysed `Frame`. It may start before the node, and outlives a restart.

    With `newest_only`, a reader that is slower than the node gets each channel's latest frame, not a backlog.

    Attributes:
        statuses: The latest `Status` read for each channel.
        missed: How many frames were published but never received, between those that were.
    """

    def __init__(self, endpoint: str, channels: Iterable[str] | None = None, *, newest_only: bool = False) -> None:
        topics = _topics(channels)
        self.statuses: dict[str, Status] = {}
        self.missed = 0
        self._last: dict[str, tuple[str, int]] = {}
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(zmq.SUB)
        self._socket.ipv6 = "[" in endpoint
        self._relay: Relay | None = None
        self._awaitable: zmq.asyncio.Socket | None = None
        for prefix in topics:
            self._socket.subscribe(prefix)
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError:
            self.close()
            raise ValueError(f"{endpoint!r} is not an endpoint: write tcp://HOST:PORT or ipc://PATH") from None
        if newest_only:
            self._relay = Relay(self._socket)
            self._socket = self._relay.outlet

    def receive(self, timeout: float | None = None) -> Frame:
        """Return the next frame, or raise `TimeoutError` if none comes in `timeout` seconds."""
        return next(message for message in self.messages(timeout) if isinstance(message, Frame))

    def messages(self, timeout: float | None = None) -> Iterator[Frame | Status]:
        """Yield frames and statuses alike. Raise `TimeoutError` after `timeout` seconds without a frame."""
        since = time.monotonic()
        while True:
            wait_ms = None if timeout is None else max(0, round((since + timeout - time.monotonic()) * 1000))
            self._ask()
            if not self._socket.poll(wait_ms):
                raise TimeoutError(f"no frame in {timeout} s")
            message = self._read(self._socket.recv_multipart())
            yield message
            if isinstance(message, Frame):
                since = time.monotonic()

    def close(self) -> None:
        if self._relay:
            self._relay.close()
            self._relay = None
        if self._awaitable is not None:
            self._awaitable.close(linger=0)
        self._context.destroy(linger=0)

    def __iter__(self) -> Iterator[Frame]:
        return self

    def __next__(self) -> Frame:
        return self.receive()

    def __aiter__(self) -> AsyncIterator[Frame]:
        return self

    async def __anext__(self) -> Frame:
        if self._awaitable is None:
            self._awaitable = zmq.asyncio.Socket.from_socket(self._socket)
        while True:
            self._ask()
            message = self._read(await self._awaitable.recv_multipart())
            if isinstance(message, Frame):
                return message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _ask(self) -> None:
        if self._relay:
            self._relay.ask()

    def _read(self, parts: list[bytes]) -> Frame | Status:
        if self._relay:
            self._relay.asked = False
        message = parse(parts)
        if isinstance(message, Status):
            self.statuses[message.channel] = message
            return message
        if message.channel in self._last:
            node, seq = self._last[message.channel]
            self.missed += message.seq - seq - 1 if node == message.node else message.seq
        self._last[message.channel] = message.node, message.seq
        return message


def _topics(channels: Iterable[str] | None) -> list[bytes]:
    if channels is None:
        return [b"status/", b"det/"]
    names = [channels] if isinstance(channels, str) else [str(name) for name in channels]
    if not names:
        raise ValueError("channels is empty: name at least one, or pass None for all")
    return [topic(kind, check_channel(name)) for kind in ("status", "det") for name in names]
