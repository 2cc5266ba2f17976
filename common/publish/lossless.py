"""A publisher that waits for its subscribers. It is for stored messages: a camera cannot wait."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

import zmq

from common.errors import FramebusError
from common.publish.connections import held_open, undelivered_bytes
from common.publish.publisher import Publisher
from framebus.messages import REPLAY_PREFIX

log = logging.getLogger(__name__)

# Both are small, so that a slow reader makes room often, and is not taken for one that hangs.
_QUEUE_LIMIT = 100
_KERNEL_BUFFER_BYTES = 128 << 10
_POLL_SECONDS = 0.02
_NOTICE_SECONDS = 10.0


class LosslessPublisher(Publisher):
    """Goes at the pace of its slowest subscriber, but goes on without one that takes nothing for `patience` seconds.

    Leaving the `with` block waits until all is delivered. It raises `FramebusError` if a subscriber missed something.
    """

    _node_prefix = REPLAY_PREFIX

    def __init__(self, endpoint: str, secret_key: str | None, allowed_keys: str | None, patience: float) -> None:
        self._patience = patience
        self._has_dropped = self._has_noticed = False
        with ExitStack() as stack:
            self._context: zmq.Context[zmq.Socket[bytes]] = stack.enter_context(zmq.Context())
            super().__init__(self._context, endpoint, secret_key, allowed_keys)
            stack.pop_all()

    def _configure(self) -> None:
        self.socket.sndhwm, self.socket.sndbuf, self.socket.xpub_nodrop = _QUEUE_LIMIT, _KERNEL_BUFFER_BYTES, True
        self.socket.sndtimeo = self.socket.linger = round(self._patience * 1000)

    def _transmit(self, parts: tuple[bytes, bytes]) -> None:
        try:
            self.socket.send_multipart(parts, zmq.DONTWAIT)
        except zmq.Again:
            with self._waiting():
                self._wait_to_transmit(parts)

    def _wait_to_transmit(self, parts: tuple[bytes, bytes]) -> None:
        """Once a message is dropped for a full queue, ZeroMQ leaves that queue out until it has room again."""
        try:
            self.socket.send_multipart(parts)
        except zmq.Again:
            log.warning("a subscriber has taken nothing for %g s: it misses messages until it does", self._patience)
            self._has_dropped, self.socket.xpub_nodrop = True, False
            self.socket.send_multipart(parts)
            self.socket.xpub_nodrop = True

    def __exit__(self, failure: object = None, *_: object) -> None:
        if (not self._deliver_and_close() or self._has_dropped) and not failure:
            raise FramebusError(
                f"a subscriber took nothing for {self._patience:g} s, and did not get every message. "
                "If it is only slow, raise --patience"
            )

    def _deliver_and_close(self) -> bool:
        """Lingering is not enough: once we are gone, a subscriber with a full queue drops what our kernel holds."""
        with held_open(os.fsdecode(cast(bytes, self.socket.last_endpoint))) as connections, self._waiting():
            since, before = time.monotonic(), 0
            self.close()
            self._context.term()
            while time.monotonic() - since < self._patience:
                if not (left := sum(map(undelivered_bytes, connections))):
                    return True
                if left != before:
                    since, before = time.monotonic(), left
                time.sleep(_POLL_SECONDS)
        return False

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        timer = threading.Timer(_NOTICE_SECONDS, self._notice)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _notice(self) -> None:
        if not self._has_noticed:
            log.warning("waiting for a subscriber that is slow or hangs, for up to %g s at a time", self._patience)
            self._has_noticed = True
