"""A frame's way through the node: borrowed, queued, batched, published, given back. It owns no socket."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, Self

from common.bus.protocol import Free, Hello, Ready
from common.errors import ProtocolError
from common.geometry import Rect
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, FDS_PER_SURFACE, require_fds
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import Channels
from infer_node.bus.connection import Connection, Frame
from infer_node.histogram import FILL_BOUNDS, Histogram
from infer_node.openvino_errors import summarise
from infer_node.stage.loader import Loaded
from infer_node.stage.requests import Batch
from infer_node.stage.scheduler import share_device
from infer_node.stage.stage import Stage

log = logging.getLogger(__name__)

_ERROR_LOG_SECONDS = 60.0
_NAN = "a model may overflow in 16 bits, so try --precision f32. If that does not help, check --mean and --scale"


class Outlet(Protocol):
    def is_watched(self, channel: str) -> bool: ...

    def deliver(self, frames: list[Frame], then: Callable[[], None]) -> None:
        """Send the frames' results, or report that they have none. Call `then` once that is out."""


class Pipeline:
    """It owns the stages that it is given. Other threads may read `stages`, which is only ever replaced whole."""

    def __init__(self, channels: Channels, assignment: Assignment, outlet: Outlet) -> None:
        self.channels, self._assignment, self._outlet = channels, assignment, outlet
        self.stages: list[Stage[Any]] = []
        self._configured: list[Stage[Any]] = []
        self._fds: dict[Connection, int] = {}
        self.fill, self.busy_seconds = Histogram(FILL_BOUNDS), 0.0
        self.pool_seconds = self.accelerator_seconds = self._accelerator_free_at = 0.0

    def configure(self, loaded: Loaded) -> None:
        self._configured, self.stages = loaded.stages, list(dict.fromkeys([*self.stages, *loaded.stages]))
        self._assignment.update(loaded)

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
        fds = _fds_for(analysis.stage, hello.live)
        require_fds(BASE_FDS + sum(self._fds.values()) + fds, "the node, with one more channel,")
        connection = Connection(hello, self.channels.claim(hello.channel, analysis.stage), analysis, send)
        connection.channel.live = hello.live
        connection.channel.watched, self._fds[connection] = self._outlet.is_watched(hello.channel), fds
        return connection

    def reconfigure(self, connection: Connection) -> None:
        """Move a channel to the model and filter that it should have now."""
        connection.move_to(self._assignment.analysis_for(connection.hello))
        self._fds[connection] = _fds_for(connection.stage, connection.hello.live)
        self.channels.move(connection.channel, connection.stage)

    def leave(self, connection: Connection, reason: str) -> None:
        connection.close()
        del self._fds[connection]
        self.channels.release(connection.channel, reason)

    def accept(self, connection: Connection, ready: Ready, now: float) -> None:
        if (frame := connection.borrow(ready, now)) is None:
            return
        if ready.reused and connection.awaited:
            connection.awaited.followers.append(frame)
        elif ready.reused:
            frame.detections = connection.latest
            self._deliver([frame])
        else:
            connection.awaited = frame
            if displaced := connection.stage.scheduler.offer(connection.queue, frame, now):
                for stale in (displaced, *displaced.followers):
                    connection.channel.replaced += 1
                    connection.give_back(stale, unused=True)
            self.dispatch(now)

    def follow_subscriptions(self) -> None:
        for connection in self._fds:
            channel, has_sent = connection.channel, connection.latest is not None  # so its socket is connected
            if channel.dozing and has_sent and not channel.watched and self._outlet.is_watched(channel.name):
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
            if batch.error is None:
                _read_outputs(stage, batch)
            _note_outcome(stage, batch)
            self._note_times(stage, batch)
            frames: list[Frame] = []
            for frame in batch.frames:
                frame.connection.latest = frame.detections
                if frame.connection.awaited is frame:
                    frame.connection.awaited = None
                for follower in frame.followers:
                    follower.detections, follower.since = frame.detections, max(follower.since, batch.ended)
                if frame.connection.superseded:  # its successor, on another stage, may be ahead of it
                    frame.connection.channel.abandoned += 1 + len(frame.followers)
                else:
                    frames += frame, *frame.followers
            self._deliver(frames)
            stage.scheduler.request_finished()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self.stages:
            self.stages.pop().close()

    def _note_times(self, stage: Stage[Any], batch: Batch[Frame]) -> None:
        occupied = time.monotonic() - batch.began
        self.busy_seconds += occupied
        self.pool_seconds += occupied / stage.requests.size
        if not stage.on_cpu and batch.ended > self._accelerator_free_at:
            self.accelerator_seconds += batch.ended - max(batch.began, self._accelerator_free_at)
            self._accelerator_free_at = batch.ended
        for frame in batch.frames:
            timings = frame.connection.channel.timings
            timings.wait.add(batch.began - frame.since)
            timings.infer.add(batch.ended - batch.began)
            frame.since = batch.ended

    def _deliver(self, frames: list[Frame]) -> None:
        if frames:
            self._outlet.deliver(frames, partial(_release, frames))


def _read_outputs(stage: Stage[Any], batch: Batch[Frame]) -> None:
    filters = [frame.connection.analysis.filter for frame in batch.frames]
    try:
        detections = stage.network.detect(batch.outputs, filters)
    except Exception as error:  # a family plug-in may raise anything, and other models' cameras must go on
        batch.error = f"the family {stage.network.family.name} cannot read its outputs: {error!r}"
        return
    for frame, found in zip(batch.frames, detections, strict=True):
        ready = frame.ready
        if found is None:
            _log_error(stage, f"{stage.network.name} gives NaN for channel {frame.connection.channel.name}", _NAN)
        else:
            crop = ready.crop or Rect(0, 0, ready.width, ready.height)
            placed = found.to_source(stage.importer.canvas, ready.rect, crop)
            kept = placed.outside(frame.connection.analysis.settings.ignore, ready.width, ready.height)
            frame.detections = kept.with_masks()


def _note_outcome(stage: Stage[Any], batch: Batch[Frame]) -> None:
    failed = all(frame.detections is None for frame in batch.frames)
    stage.failures_in_a_row = stage.failures_in_a_row + 1 if failed else 0
    if batch.error is not None:
        _log_error(stage, f"a batch of {stage.network.name} failed", summarise(batch.error))


def _log_error(stage: Stage[Any], what: str, cause: str) -> None:
    if (now := time.monotonic()) > stage.error_logged_at + _ERROR_LOG_SECONDS:
        stage.error_logged_at = now
        log.error("%s, and those frames count as errors: %s", what, cause)


def _release(frames: list[Frame]) -> None:
    now = time.monotonic()
    for frame in frames:
        frame.connection.channel.timings.publish.add(now - frame.since)
        if not frame.ready.reused:
            frame.connection.stage.scheduler.slot_returned(frame.connection.queue)
        frame.connection.give_back(frame)


def _fds_for(stage: Stage[Any], live: bool) -> int:
    surfaces = stage.scheduler.budget(live) if stage.importer.memory.kind == "dmabuf" else 0
    return FDS_PER_CHANNEL + FDS_PER_SURFACE * surfaces
