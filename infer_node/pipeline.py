"""A frame's way through the node: borrowed, queued, batched, published, given back. It owns no socket."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol

from common.errors import ProtocolError
from common.fds import BASE_FDS, FDS_A_CHANNEL, FDS_A_SURFACE, require_fds
from common.protocol import Filter, Free, Hello, Ready
from infer_node.channels import Channels
from infer_node.connection import Connection, Frame
from infer_node.memory import Memory
from infer_node.models.detector import Outputs
from infer_node.models.selection import Selection
from infer_node.requests import RequestPool
from infer_node.roster import Roster
from infer_node.scheduler import Lane, Scheduler
from infer_node.statistics import FILL_BOUNDS, Histogram
from infer_node.vendor import gist

log = logging.getLogger(__name__)


class Outlet(Protocol):
    def selection_for(self, own: Filter) -> Selection: ...

    def deliver(self, frames: list[Frame], outputs: Outputs | None, then: Callable[[], None]) -> None:
        """Send a batch's results, or word of its loss, and call `then` once they are out."""


class Pipeline:
    def __init__(
        self,
        channels: Channels,
        memory: Memory,
        scheduler: Scheduler[Frame],
        requests: RequestPool,
        outlet: Outlet,
    ) -> None:
        self.channels, self.memory, self.scheduler = channels, memory, scheduler
        self.requests, self._outlet = requests, outlet
        self._last_error: str | None = None
        self._fds = BASE_FDS
        self.roster, self.fill, self.failures_in_a_row = Roster(channels), Histogram(FILL_BOUNDS), 0

    def join(self, hello: Hello, send: Callable[[Free], None]) -> Connection:
        self.roster.check(hello)
        if self.memory.kind not in hello.memory:
            raise ProtocolError(f"the node takes {self.memory.kind} frames, which this decoder cannot make")
        selection, lane = self._outlet.selection_for(hello.filter), self.scheduler.open(hello.live)
        needed = self._fds + self._fds_of(lane)
        require_fds(needed, "the node, with one more channel,")
        channel, self._fds = self.channels.claim(hello.channel), needed
        return Connection(channel, lane, self.memory, send, self.requests.retire, selection)

    def leave(self, connection: Connection, reason: str) -> None:
        """Frames that are in a request still get their results. Those that were waiting do not."""
        connection.channel.abandoned += self.scheduler.close(connection.lane)
        connection.close()
        self._fds -= self._fds_of(connection.lane)
        self.channels.release(connection.channel, reason)

    def accept(self, connection: Connection, ready: Ready, now: float) -> None:
        frame = connection.borrow(ready)
        if frame and (displaced := self.scheduler.offer(connection.lane, frame, now)):
            connection.channel.replaced += 1
            connection.give_back(displaced)
        self.dispatch(now)

    def dispatch(self, now: float) -> None:
        while frames := self.scheduler.take(now):
            self.requests.submit(frames)
            self.fill.observe(len(frames) / self.scheduler.batch_size)

    def collect(self) -> None:
        for batch in self.requests.finished():
            failed = batch.error is not None
            self.failures_in_a_row = self.failures_in_a_row + 1 if failed else 0
            if batch.error is not None and batch.error != self._last_error:
                self._last_error = batch.error
                log.error("a batch failed twice, and its frames count as errors: %s", gist(batch.error))
            for frame in batch.frames:
                frame.connection.channel.analysed += not failed
                frame.connection.channel.tally.errors += failed
            self._outlet.deliver(batch.frames, None if failed else batch.outputs, partial(self._release, batch.frames))
            self.scheduler.request_finished()

    def _fds_of(self, lane: Lane[Frame]) -> int:
        return FDS_A_CHANNEL + (FDS_A_SURFACE * lane.budget if self.memory.kind == "dmabuf" else 0)

    def _release(self, frames: list[Frame]) -> None:
        for frame in frames:
            self.scheduler.slot_returned(frame.connection.lane)
            frame.connection.give_back(frame)
