"""The inference node as `run` sees it: a child that is restarted, and a feed of results."""

import logging
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Self

import msgpack
import msgspec

from common.errors import FramebusError
from common.process.backoff import Backoff
from common.process.signals import uninterrupted
from framebus_tools.printing import Result
from framebus_tools.run.processes.child import Child, spawn
from infer_node.configuration import Configuration
from infer_node.hosting import Pulse
from infer_node.notices import Notice, Rejection
from infer_node.publish.feed import Record
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)

MAX_CRASHES = 5
_TIMEOUT_SECONDS = 10.0
_GRACE_SECONDS = 1.5
_FEED_BYTES = 1 << 17


class Reported(FramebusError):
    """A child has already logged what is wrong. There is only its exit status to pass on."""

    def __init__(self, error: FramebusError) -> None:
        super().__init__(str(error))
        self.exit_status = error.exit_status


class NodeProcess:
    """`in_force` is the configuration that the node has last accepted. A restarted node begins with that one.

    Each node is first told of the newest rejected edit, and the `standing` notices.
    """

    def __init__(
        self,
        settings: NodeSettings,
        configuration: Configuration,
        standing: Callable[[], Iterable[Notice]],
        relays: bool = False,
    ) -> None:
        self._settings, self.in_force, self._standing, self._relays = settings, configuration, standing, relays
        self._rejection = Rejection(-1, "")
        self._unsent = bytearray()
        self._proposed: dict[int, Configuration] = {}
        self._retry = False  # an edit is sent to only one restarted node, since its model may be what kills them
        self._backoff, self._not_before = Backoff(), 0.0
        self._running: tuple[Child, socket.socket, msgpack.Unpacker] | None = None
        self._buffer = memoryview(bytearray(4 * _FEED_BYTES))  # so that one read empties the socket
        self.started_at: float | None = None
        self.pulse: Pulse | None = None  # the latest, until someone takes it

    @property
    def fds(self) -> list[int]:
        return [self._running[0].fileno(), self._running[1].fileno()] if self._running else []

    def propose(self, configuration: Configuration) -> None:
        """The node loads its models, and then accepts it. If it rejects it, it logs why."""
        self._proposed[configuration.serial], self._retry = configuration, True
        if self._running:
            self._running[0].send_update(configuration)

    def reject(self, rejection: Rejection) -> None:
        self._remember(rejection)
        self.tell(rejection)

    def tell(self, *notices: Notice) -> None:
        """Never blocks. What the node has no room for goes out with a later call."""
        if not self._running:
            return
        self._unsent += b"".join(map(msgspec.msgpack.encode, notices))
        if self._unsent:
            with uninterrupted(), suppress(BlockingIOError, ConnectionError):
                del self._unsent[: self._running[1].send(self._unsent)]

    def records(self) -> Iterator[tuple[Record, list[Result]]]:
        """Yield all that the node has sent so far, and restart it if it has died."""
        if self._running is None:
            if time.monotonic() >= self._not_before:
                self._start()
            return
        child, feed, unpacker = self._running
        ending = child.ending()  # first, so that what a dead node had sent is all there to read
        self.tell()
        with uninterrupted(), suppress(BlockingIOError, ConnectionError):  # `stop` reads on from here
            unpacker.feed(self._buffer[: feed.recv_into(self._buffer)])
        for kind, *results in unpacker:
            if kind == Record.CONFIGURED:
                self.started_at = self.started_at or time.monotonic()
                self.in_force = self._proposed.get(results[0], self.in_force)
                self._proposed = {serial: later for serial, later in self._proposed.items() if serial > results[0]}
                continue
            if kind == Record.PULSE:
                self.pulse = msgspec.convert(results[0], Pulse)
                continue
            if kind == Record.REJECTED:
                self._remember(Rejection(*results))
                continue
            if kind in (Record.ANALYSED, Record.LOST):
                self._backoff.reset()
            yield kind, results
        if ending:
            self._running = None
            feed.close()
            self._plan_restart(ending, child.outcome)

    def stop(self) -> list[Result]:
        """Returns each channel's last status, if the node relays them. Results that were still to come are dropped."""
        if not self._running:
            return []
        (child, feed, unpacker), self._running = self._running, None
        child.ask_to_stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        with feed, suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                feed.settimeout(left)
                if not (size := feed.recv_into(self._buffer)):
                    break
                unpacker.feed(self._buffer[:size])
        child.reap(max(0.0, deadline - time.monotonic()))
        return list({body["channel"]: body for kind, body, *_ in unpacker if kind == Record.STATUS}.values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _remember(self, rejection: Rejection) -> None:
        self._proposed.pop(rejection.serial, None)
        self._rejection = max(self._rejection, rejection, key=lambda each: each.serial)

    def _start(self) -> None:
        feed, theirs = socket.socketpair()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _FEED_BYTES)
            arguments = self._settings, self.in_force, theirs.fileno(), self._relays
            child = Child(partial(spawn, ["infer_node"], [theirs.fileno()]), arguments, _TIMEOUT_SECONDS)
        feed.setblocking(False)
        if self._proposed and self._retry:
            child.send_update(self._proposed[max(self._proposed)])
        elif self._proposed:
            self._remember(Rejection.logged(max(self._proposed), "the node has died twice since the last edit"))
            self._proposed = {}
        self._retry = False
        self._running, self._unsent = (child, feed, msgpack.Unpacker()), bytearray()
        self.tell(self._rejection, *self._standing())

    def _plan_restart(self, ending: str, outcome: object) -> None:
        if isinstance(outcome, FramebusError) and self.started_at is None:
            raise Reported(outcome)
        self._not_before = time.monotonic() + self._backoff.next_pause()
        if self._backoff.failures >= MAX_CRASHES:
            raise FramebusError(f"the node {ending}, and has failed {MAX_CRASHES} times with no result: giving up")
        log.warning("the node %s; restarting it", ending)
