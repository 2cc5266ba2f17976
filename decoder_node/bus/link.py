"""The decoder's end of the bus: one connection to one node."""

import logging
import math
import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import NoReturn, Self

import zmq

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import (
    Acknowledge,
    Announce,
    Counters,
    Free,
    Heartbeat,
    Hello,
    Ready,
    SourceState,
    Welcome,
)
from decoder_node.bus.handshake import LinkLost, handshake, read_answer

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_GATHER_SECONDS = 0.002
_READY_BYTES = 300  # at most, without its file's name


class Link:
    """Waits for a node, however long that takes. A thread keeps up the heartbeat while the source blocks."""

    def __init__(self, bus: Bus, hello: Hello, patience: float) -> None:
        self._patience, self._live = patience, hello.live
        self._unsent: list[Ready] = []
        self._unsent_bytes, self._sent_at = 0, 0.0
        self.counters = Counters()
        self._lost: str | None = None
        self._beat = Heartbeat("starting", "", "", self.counters)
        self._beat_lock = threading.Lock()
        self._closing = threading.Event()
        with ExitStack() as stack:
            self._control, self.welcome = handshake(bus, hello, Welcome, persist=not hello.revision)
            stack.enter_context(self._control)
            self.watched = self.welcome.previews
            self._frames: zmq.Socket[bytes] = stack.enter_context(zmq.Context.instance().socket(zmq.DEALER))
            self._frames.routing_id, self._frames.linger = self.welcome.token, 0
            self._frames.maxmsgsize = protocol.MAX_MESSAGE_BYTES
            self._frames.connect(bus.frames_endpoint)
            self._poller = zmq.Poller()
            self._poller.register(self._frames, zmq.POLLIN)
            self._poller.register(self._control.fileno(), zmq.POLLIN)
            self.touch()
            heart = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)
            heart.start()
            stack.callback(heart.join)
            stack.callback(self._closing.set)
            self._close = stack.pop_all().close

    def touch(self) -> None:
        """Show that the main thread still moves. If it does not for `patience` seconds, the process exits."""
        self._still_beats = 0

    def report(self, state: SourceState, reason: str = "", decoder: str | None = None) -> None:
        decoder = self._beat.decoder if decoder is None else decoder
        self._beat = Heartbeat(state, reason[: protocol.MAX_REASON], decoder, self.counters)
        self._send_heartbeat()

    def announce(self, message: Announce, fd: int) -> None:
        """Returns once the node has the buffer. The two sockets keep no order between them."""
        with suppress(OSError):  # the answer, or the lack of one, says why
            control.send(self._control, message, fd)
        try:
            if read_answer(self._control) != Acknowledge(message.pool, message.slot):
                raise LinkLost("the node did not acknowledge a buffer")
        except LinkLost as error:
            self.abandon(str(error))

    def abandon(self, reason: str) -> NoReturn:
        """Give the connection up. Whatever waits on it from now on fails at once."""
        self._lost = reason
        raise LinkLost(reason)

    def lend(self, ready: Ready) -> None:
        """A file's frames that come thick and fast go in one message, since a message costs more than such a frame."""
        size = _READY_BYTES + 4 * len(ready.file or "") + len(ready.jpeg or b"")
        if self._unsent_bytes + size > protocol.MAX_MESSAGE_BYTES:
            self.send_loans()
        self._unsent.append(ready)
        self._unsent_bytes += size
        self.send_loans(only_if_due=not self._live)

    def send_loans(self, only_if_due: bool = False) -> None:
        now = time.monotonic()
        if not self._unsent or (only_if_due and now - self._sent_at < _GATHER_SECONDS):
            return
        try:
            self._frames.send(protocol.encode(self._unsent), zmq.DONTWAIT)
        except zmq.Again:
            self.abandon("the node does not read")
        self._unsent, self._unsent_bytes, self._sent_at = [], 0, now

    def returned(self, timeout: float) -> list[Free]:
        """The slots that have come back, waiting up to `timeout` seconds for the first."""
        self.touch()
        if self._lost:
            raise LinkLost(self._lost)
        self.send_loans(only_if_due=not timeout)
        freed: list[Free] = []
        while woken := dict(self._poller.poll(0 if freed else math.ceil(timeout * 1000))):
            if self._frames not in woken:
                self._lost = "the connection has ended"
                raise LinkLost(f"the node sent {type(read_answer(self._control)).__name__} out of turn")
            freed.append(protocol.decode(protocol.FRAMES_TO_DECODER, self._frames.recv()))
            self.watched = freed[-1].previews
        return freed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def _keep_beating(self) -> None:
        while not self._closing.wait(_HEARTBEAT_SECONDS):
            self._still_beats += 1  # beats and not seconds, so that a pause of the whole process does not count
            if self._still_beats * _HEARTBEAT_SECONDS > self._patience:
                log.error("the decoder has been stuck for %g s, so it exits", self._patience)
                os._exit(1)
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        # A dead node is for the main thread to find. The lock keeps an old state from overtaking a new one.
        with self._beat_lock, suppress(OSError):
            control.send(self._control, self._beat)
