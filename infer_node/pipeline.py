"""A frame's way through the node: borrowed, queued, batched, published, given back. It owns no socket."""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol, Self

from common.bus.protocol import Free, Hello, Ready
from common.bus.views import Pieces
from common.errors import ProtocolError
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, FDS_PER_SURFACE, require_fds
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import Channels
from infer_node.bus.connection import Connection, Frame
from infer_node.histogram import FILL_BOUNDS, Histogram
from infer_node.models.detector import Detector
from infer_node.outputs import Item, connection_of, note_failures, read_outputs
from infer_node.stage.loader import Loaded
from infer_node.stage.requests import Batch
from infer_node.stage.scheduler import share_device
from infer_node.stage.stage import Analysis, Stage

log = logging.getLogger(__name__)


class Outlet(Protocol):
    def is_watched(self, channel: str) -> bool: ...

    def deliver(self, frames: list[Frame], then: Callable[[], None]) -> None:
        """Send the frames' results, or report that they have none. Call `then` once that is out."""


class Pipeline:
    """Owns the stages, and closes them. Other threads may read `stages`, which is only ever replaced whole."""

    def __init__(self, channels: Channels, assignment: Assignment, outlet: Outlet) -> None:
        self.channels, self._assignment, self._outlet = channels, assignment, outlet
        self.stages: list[Stage[Any]] = []
        self._configured: list[Stage[Any]] = []
        self._fds: dict[Connection, int] = {}
        self.fill, self.busy_seconds = Histogram(FILL_BOUNDS), 0.0
        self.pool_seconds = self.accelerator_seconds = self._accelerator_free_at = 0.0

    def configure(self, loaded: Loaded) -> None:
        self._configured, self.stages = loaded.stages, list(dict.fromkeys([*self.stages, *loaded.stages]))
        for stage in loaded.stages:
            if isinstance(stage.network, Detector) and stage.network.has_masks:
                stage.requests.read_ahead = partial(read_outputs, stage)
        self.channels.judge_edit(loaded.configuration.serial, loaded.complaint)
        self._assignment.update(loaded)
        for connection in self._fds:
            self._note_missing_views(connection)

    def close_unused_stages(self) -> bool:
        """Returns whether there were any."""
        unused = [stage for stage in self.stages if stage not in self._configured and stage.idle]
        self.stages = [stage for stage in self.stages if stage not in unused]
        for stage in unused:
            stage.close()
            log.info("unloaded %s", stage.network.name)
        return bool(unused)

    def join(self, hello: Hello, send: Callable[[Free], None]) -> Connection:
        analysis = self._assignment.analysis_for(hello)
        if (kind := analysis.stage.importer.memory.kind) not in hello.memory:
            raise ProtocolError(f"the node takes {kind} frames, which this decoder cannot make")
        fds = _fds_for(analysis, hello.live)
        require_fds(BASE_FDS + sum(self._fds.values()) + fds, "the node, with one more channel,")
        connection = Connection(hello, self.channels.claim(hello.channel, analysis), analysis, send)
        connection.channel.live = hello.live
        connection.channel.watched, self._fds[connection] = self._outlet.is_watched(hello.channel), fds
        self._note_missing_views(connection)
        return connection

    def reconfigure(self, connection: Connection) -> None:
        """Move a channel to the model and filter that it should have now."""
        connection.move_to(self._assignment.analysis_for(connection.hello))
        self._fds[connection] = _fds_for(connection.analysis, connection.hello.live)
        self.channels.move(connection.channel, connection.analysis)

    def leave(self, connection: Connection, reason: str) -> None:
        connection.close()
        del self._fds[connection]
        self.channels.release(connection.channel, reason)

    def accept(self, connection: Connection, ready: Ready, now: float) -> None:
        connection.borrow(ready, now)
        if connection.frames and connection.frames[0].settled:  # it is reused, or has just given its crops up
            self._publish_finished([connection], now)
        self.dispatch(now)

    def accept_views(self, connection: Connection, pieces: Pieces, now: float) -> None:
        connection.cascade.receive(pieces, now)
        self._publish_finished([connection], now)

    def give_up_late_crops(self, now: float) -> None:
        late = [connection for connection in self._fds if connection.frames and connection.analysis.secondary]
        for connection in late:
            connection.give_up_late_crops(now)
        self._publish_finished(late, now)

    def follow_subscriptions(self) -> None:
        for connection in self._fds:
            channel, has_sent = connection.channel, connection.latest is not None  # so its socket is connected
            if has_sent and not channel.watched and self._outlet.is_watched(channel.name):
                connection.start_previews()

    def due(self) -> float:
        return min((stage.scheduler.due() for stage in self.stages), default=float("inf"))

    def dispatch(self, now: float) -> None:
        share_device([stage.scheduler for stage in self.stages])
        for stage in self.stages:
            while frames := stage.scheduler.take(now):
                stage.requests.submit(frames)
                self.fill.observe(len(frames) / stage.scheduler.batch_size)

    def collect(self, stage: Stage[Any]) -> None:
        for batch in stage.requests.finished():
            if not stage.requests.read_ahead:
                read_outputs(stage, batch)
            note_failures(stage, batch)
            self._note_times(stage, batch)
            for item, result in batch.outcomes():
                if isinstance(item, Frame):
                    item.settle(result, batch.began, batch.ended)
                else:
                    item.lane.finish(item, result)
            self._publish_finished(dict.fromkeys(map(connection_of, batch.frames)), batch.ended)
            stage.scheduler.request_finished()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self.stages:
            self.stages.pop().close()

    def _note_times(self, stage: Stage[Any], batch: Batch[Item]) -> None:
        occupied = time.monotonic() - batch.began
        self.busy_seconds += occupied
        self.pool_seconds += occupied / stage.requests.size
        if not stage.on_cpu and batch.ended > self._accelerator_free_at:
            self.accelerator_seconds += batch.ended - max(batch.began, self._accelerator_free_at)
            self._accelerator_free_at = batch.ended

    def _note_missing_views(self, connection: Connection) -> None:
        lacks_views = not connection.hello.cuts_views and self._assignment.needs_views(connection.hello)
        if lacks_views and not connection.channel.lacks_views:
            log.warning(
                "channel %s gets plain detections: its decoder is of an earlier release, and cuts no tiles or crops",
                connection.channel.name,
            )
        connection.channel.lacks_views = lacks_views

    def _publish_finished(self, connections: Iterable[Connection], now: float) -> None:
        if frames := [frame for connection in connections for frame in connection.take_finished(now)]:
            self._outlet.deliver(frames, partial(_release, frames))


def _release(frames: list[Frame]) -> None:
    now = time.monotonic()
    for frame in frames:
        frame.connection.channel.timings.publish.add(now - frame.since)
        frame.connection.give_back(frame)


def _fds_for(analysis: Analysis, live: bool) -> int:
    surfaces = sum(stage.scheduler.budget(live) for stage in analysis.stages if stage.importer.memory.kind == "dmabuf")
    return FDS_PER_CHANNEL + bool(analysis.secondary) + FDS_PER_SURFACE * surfaces
