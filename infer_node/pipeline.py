"""A frame's way through the node: borrowed, queued, batched, published, given back. It owns no socket."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol

from common.bus.protocol import Filter, Free, Hello, Ready
from common.errors import ProtocolError
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, FDS_PER_SURFACE, require_fds
from infer_node.bus.assignment import Roster
from infer_node.bus.channels import Channels
from infer_node.bus.connection import Connection, Frame
from infer_node.histogram import FILL_BOUNDS, Histogram
from infer_node.memory import Memory
from infer_node.models.detections import Selection
from infer_node.models.detector import Outputs
from infer_node.openvino_errors import summarise
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import ChannelQueue, Scheduler

log = logging.getLogger(__name__)


class Outlet(Protocol):
    def selection_for(self, own: Filter) -> Selection: ...

    def is_watched(self, channel: str) -> bool: ...

    def deliver(self, frames: list[Frame], outputs: Outputs | None, then: Callable[[], None]) -> None:
        """Send the frames' results, or word of their loss, and call `then` once they are out.

        `outputs` are for those that are not reused, and None if the batch failed.
        """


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
        selection, queue = self._outlet.selection_for(hello.filter), self.scheduler.open(hello.live)
        needed = self._fds + self._fds_of(queue)
        require_fds(needed, "the node, with one more channel,")
        channel, self._fds = self.channels.claim(hello.channel), needed
        channel.watched = self._outlet.is_watched(channel.name)
        return Connection(channel, queue, self.memory, send, self.requests.retire, selection)

    def leave(self, connection: Connection, reason: str) -> None:
        """Frames that are in a request still get their results. Those that were waiting do not."""
        connection.channel.abandoned += sum(len(frame.followers) for frame in connection.queue.waiting)
        connection.channel.abandoned += self.scheduler.close(connection.queue)
        connection.close()
        self._fds -= self._fds_of(connection.queue)
        self.channels.release(connection.channel, reason)

    def accept(self, connection: Connection, ready: Ready, now: float) -> None:
        if (frame := connection.borrow(ready)) is None:
            return
        if ready.reused and connection.awaited:
            connection.awaited.followers.append(frame)
        elif ready.reused:
            self._outlet.deliver([frame], None, partial(self._release, [frame]))
        else:
            connection.awaited = frame
            if displaced := self.scheduler.offer(connection.queue, frame, now):
                for stale in (displaced, *displaced.followers):
                    connection.channel.replaced += 1
                    connection.give_back(stale, unused=True)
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
                log.error("a batch failed twice, and its frames count as errors: %s", summarise(batch.error))
            frames = [each for frame in batch.frames for each in (frame, *frame.followers)]
            for frame in frames:
                if frame.connection.awaited is frame:
                    frame.connection.awaited = None
            self._outlet.deliver(frames, None if failed else batch.outputs, partial(self._release, frames))
            self.scheduler.request_finished()

    def _fds_of(self, queue: ChannelQueue[Frame]) -> int:
        return FDS_PER_CHANNEL + (FDS_PER_SURFACE * queue.budget if self.memory.kind == "dmabuf" else 0)

    def _release(self, frames: list[Frame]) -> None:
        for frame in frames:
            if not frame.ready.reused:
                self.scheduler.slot_returned(frame.connection.queue)
            frame.connection.give_back(frame)
