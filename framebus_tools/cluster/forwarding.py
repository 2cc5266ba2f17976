"""Sends a host's results, statuses, counts and previews to NATS. Like a PUB socket, it drops what cannot be sent."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import MaxPayloadError

from common.publish.publisher import QUEUE_LIMIT
from framebus.cluster.address import ALIVE_SUBJECT, PREVIEWS_SUBJECT

log = logging.getLogger(__name__)

_ALIVE_SECONDS = 1.0
_WANTED_SECONDS = 3.0  # readers ask every second
_MOST_WANTED = 8192


class Forwarder:
    """Any thread may `send`, and read `watched`: the topic prefixes of the previews that readers want."""

    def __init__(self) -> None:
        self.watched: frozenset[bytes] = frozenset()
        self._asked_at: dict[bytes, float] = {}
        self._queue: deque[tuple[str, bytes]] = deque(maxlen=QUEUE_LIMIT)
        self._wake: Callable[[], object] | None = None
        self._is_awake = self._has_warned = False

    @property
    def is_idle(self) -> bool:
        return not self._queue

    def send(self, subject: str, payload: bytes) -> None:
        if wake := self._wake:
            self._queue.append((subject, payload))
            if not self._is_awake:
                self._is_awake = True
                wake()

    async def run(self, client: Client) -> None:
        loop, has_work = asyncio.get_running_loop(), asyncio.Event()
        await client.subscribe(PREVIEWS_SUBJECT, cb=self._note_request)
        self._queue.clear()
        self._wake = wake = lambda: loop.call_soon_threadsafe(has_work.set)
        ticking = asyncio.create_task(self._tick(client))
        try:
            while client.is_connected:
                has_work.clear()
                self._is_awake = False  # before the queue is read, so that no wake-up is lost
                while self._queue:
                    await self._publish(client, *self._queue.popleft())
                await has_work.wait()
        finally:
            ticking.cancel()
            if self._wake is wake:
                self._wake, self.watched = None, frozenset()

    async def _publish(self, client: Client, subject: str, payload: bytes) -> None:
        try:
            await client.publish(subject, payload)
        except MaxPayloadError:
            if not self._has_warned:
                log.error("NATS takes no message of %d bytes, as on %s: raise its max_payload", len(payload), subject)
            self._has_warned = True

    async def _tick(self, client: Client) -> None:
        while client.is_connected:
            self.send(ALIVE_SUBJECT, b"")
            since = time.monotonic() - _WANTED_SECONDS
            self._asked_at = {prefix: at for prefix, at in self._asked_at.items() if at > since}
            self.watched = frozenset(self._asked_at)
            await asyncio.sleep(_ALIVE_SECONDS)

    async def _note_request(self, message: Msg) -> None:
        if len(self._asked_at) < _MOST_WANTED:
            self._asked_at |= dict.fromkeys(message.data.split(), time.monotonic())
            self.watched = frozenset(self._asked_at)
