"""The decoder's end of the bus: one connection to one node."""

import logging
import math
import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import NoReturn, Self

import zmq
from msgspec import structs

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import (
    Acknowledge,
    Announce,
    Counters,
    Free,
    Heartbeat,
    Hello,
    Message,
    OpenViews,
    Outdated,
    Ready,
    Reconfigure,
    SourceState,
    ViewsOpen,
    Welcome,
)
from common.errors import FramebusError
from decoder_node import watchdog
from decoder_node.bus.handshake import LinkLost, Refused, handshake, read_answer

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_GATHER_SECONDS = 0.002
_READY_BYTES, _TILE_BYTES = 350, 15  # at most, without its file's name


class Link:
    """Waits for a node, however long that takes. A thread sends heartbeats, also while the source blocks.

    `outdated` turns true when the node has another model or filter for this channel. Then call `reconfigure`.
    An error that ends its `with` block is reported as the reason for which the channel has failed.
    """

    def __init__(self, bus: Bus, hello: Hello, stall_timeout: float) -> None:
        self._stall_timeout, self._live = stall_timeout, hello.live
        self._unsent: list[Ready] = []
        self._unsent_bytes, self._sent_at = 0, 0.0
        self.counters = Counters()
        self._lost: str | None = None
        self._heartbeat = Heartbeat("starting", "", "", self.counters)
        self._heartbeat_lock = threading.Lock()
        self._closing = threading.Event()
        self._main_clock = time.pthread_getcpuclockid(threading.get_ident())
        with ExitStack() as stack:
            self._control, self.welcome = handshake(bus, hello, Welcome, persist=not hello.revision)
            stack.enter_context(self._control)
            self._cpu_before, self._main_before = time.process_time(), time.clock_gettime(self._main_clock)
            self.watched, self.outdated = self.welcome.previews, False
            self._frames: zmq.Socket[bytes] = stack.enter_context(zmq.Context.instance().socket(zmq.DEALER))
            self._frames.routing_id, self._frames.linger = self.welcome.token, 0
            self._frames.maxmsgsize = protocol.MAX_MESSAGE_BYTES
            self._frames.connect(bus.frames_endpoint)
            self._poller = zmq.Poller()
            self._poller.register(self._frames, zmq.POLLIN)
            self._poller.register(self._control.fileno(), zmq.POLLIN)
            self.touch()
            thread = threading.Thread(target=self._keep_alive, name="heartbeat", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._closing.set)
            self._close = stack.pop_all().close

    def touch(self) -> None:
        """Record that the main thread makes progress. If it does not for `stall_timeout` seconds, the process exits."""
        self._stalled_ticks = 0

    def report(
        self, state: SourceState, reason: str = "", decoder: str | None = None, warning: str | None = None
    ) -> None:
        """The `decoder` and the `warning` stand until others are given."""
        decoder = self._heartbeat.decoder if decoder is None else decoder
        warning = self._heartbeat.warning if warning is None else warning
        self._heartbeat = structs.replace(
            self._heartbeat, state=state, reason=reason[: protocol.MAX_REASON], decoder=decoder, warning=warning
        )
        self._send_heartbeat()

    def report_dozing(self, dozing: bool) -> None:
        """The frames that are lent while it is true are marked as unchanged. So end it before catching up."""
        self._heartbeat = structs.replace(self._heartbeat, dozing=dozing)
        self._send_heartbeat()

    def announce(self, message: Announce, fd: int) -> None:
        """Returns once the node has the buffer. The two sockets keep no order between them."""
        if self._ask(message, fd) != Acknowledge(message.pool, message.slot):
            self.abandon("the node did not acknowledge a buffer")

    def open_views(self, fd: int) -> None:
        if self._ask(OpenViews(), fd) != ViewsOpen():
            self.abandon("the node did not take the socket for views")

    def reconfigure(self) -> None:
        """Get a new `welcome`. No slot may be on loan."""
        if not isinstance(answer := self._ask(Reconfigure()), Welcome):
            self.abandon("the node did not send new settings")
        self.welcome, self.outdated = answer, False

    def abandon(self, reason: str) -> NoReturn:
        self.break_off(reason)
        raise LinkLost(reason)

    def break_off(self, reason: str) -> None:
        """Give the connection up, from any thread. Whatever waits on it from now on fails at once."""
        self._lost = reason

    def lend(self, ready: Ready) -> None:
        """Sends a `Ready`. A file's frames within 2 ms share one message, to save the cost of one for each."""
        if self._heartbeat.dozing:
            ready = structs.replace(ready, dozing=True)
        size = _READY_BYTES + 4 * len(ready.file or "") + len(ready.jpeg or b"") + _TILE_BYTES * len(ready.tiles or ())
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
            if self._frames in woken:
                freed.append(protocol.decode(protocol.FRAMES_TO_DECODER, self._frames.recv()))
                self.watched = freed[-1].previews
            elif not isinstance(message := self._read_control(), Outdated):
                self.abandon(f"the node sent {type(message).__name__} out of turn")
        return freed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, FramebusError):
            self.report("failed", str(error))
        self._close()

    def _ask(self, message: Message, *fds: int) -> Message:
        with suppress(OSError):  # the answer, or the lack of one, says why
            control.send(self._control, message, *fds)
        while isinstance(answer := self._read_control(), Outdated):
            pass
        return answer

    def _read_control(self) -> Message:
        try:
            message = read_answer(self._control)
        except (LinkLost, Refused) as error:
            self._lost = str(error)
            raise
        self.outdated |= isinstance(message, Outdated)
        return message

    def _keep_alive(self) -> None:
        while not self._closing.wait(_HEARTBEAT_SECONDS):
            if watchdog.progress.is_set():
                watchdog.progress.clear()
                self.touch()
            self._stalled_ticks += 1  # ticks and not seconds, so that a pause of the whole process does not count
            if self._stalled_ticks * _HEARTBEAT_SECONDS > self._stall_timeout:
                log.error("the decoder has been stuck for %g s, so it exits", self._stall_timeout)
                os._exit(1)
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        # A dead node is for the main thread to find. The lock keeps an old state from overtaking a new one.
        with self._heartbeat_lock, suppress(OSError):
            cpu, main = time.process_time() - self._cpu_before, time.clock_gettime(self._main_clock) - self._main_before
            control.send(self._control, structs.replace(self._heartbeat, cpu_seconds=cpu, main_thread_seconds=main))
