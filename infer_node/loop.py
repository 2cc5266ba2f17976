"""The node's one loop. It sleeps in a single poll until a socket, a request or a deadline needs it."""

import logging
import math
import time
from dataclasses import dataclass

import zmq

from common.process.clock import running_time
from common.process.heap import return_spare_memory
from common.process.signals import StopSignal
from common.publish.publisher import Publisher
from infer_node.bus.assignment import Assignment
from infer_node.bus.gateway import Gateway
from infer_node.hosting import Hosting, Pulse
from infer_node.monitoring.health import Health
from infer_node.monitoring.load import LoadMeter
from infer_node.notices import Outcome, Rejection, Share, Watched
from infer_node.pipeline import Pipeline
from infer_node.publish.feed import Feed
from infer_node.stage.loader import Loaded, Loader

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_TICKS_PER_STATUS = 4


@dataclass
class Loop:
    gateway: Gateway
    pipeline: Pipeline
    assignment: Assignment
    loader: Loader
    publisher: Publisher
    feed: Feed | None
    health: Health
    meter: LoadMeter
    stop: StopSignal
    host: Hosting | None = None
    _ticks: int = 0
    _is_leaving: bool = False

    def run(self) -> None:
        self.publisher.read_subscriptions()  # before any decoder is told whether previews are wanted
        if self.feed:
            self._take_notices(self.feed)
        while not (self.host.has_left() if self.host else self._is_leaving):
            self._tick()
            self._serve_until(time.monotonic() + _TICK_SECONDS)

    def _serve_until(self, deadline: float) -> None:
        """Or until it is asked to stop. The set of stages changes only between calls."""
        gateway, pipeline, publisher, feed = self.gateway, self.pipeline, self.publisher, self.feed
        stages, poller = {stage.requests.fileno(): stage for stage in pipeline.stages}, zmq.Poller()
        stop = [] if self._is_leaving else [self.stop.fileno()]
        for source in (*stop, gateway.fileno(), gateway.router, publisher.socket, *stages):
            poller.register(source, zmq.POLLIN)
        while (now := time.monotonic()) < deadline:
            if feed:
                poller.register(feed.fileno(), zmq.POLLIN | (zmq.POLLOUT if feed.backlog else 0))
            woken = dict(poller.poll(math.ceil(max(0.0, min(deadline, pipeline.due()) - now) * 1000)))
            now = time.monotonic()
            if feed and woken.get(feed.fileno(), 0) & zmq.POLLIN:  # first: it was sent before a decoder's start or end
                self._take_notices(feed)
            if self.stop.fileno() in woken:
                self._is_leaving = True
                if self.host:
                    self.host.leave()
                return
            if gateway.fileno() in woken:
                gateway.read_control()
            if gateway.router in woken:  # before requests come free, so that they get the newest frames
                gateway.read_frames(now)
            for fd in stages.keys() & woken:
                pipeline.collect(stages[fd])
            if feed and feed.backlog:
                feed.flush()
            if publisher.socket in woken:
                publisher.read_subscriptions()
                pipeline.follow_subscriptions()
            pipeline.dispatch(now)

    def _tick(self) -> None:
        self.health.note_tick(self.pipeline)
        self.health.is_joining = bool(self.assignment.share and not self.assignment.share.has_joined)
        self.gateway.drop_silent_and_drained()
        self.pipeline.give_up_late_crops(time.monotonic())
        for edit in self.loader.take():
            if isinstance(edit, Rejection):
                self._reject(edit)
            else:
                self._apply(edit)
        if self.host:
            self._take_share(self.host.share)
            self.pipeline.follow_subscriptions()
        if self.pipeline.close_unused_stages():
            return_spare_memory()
        if self.feed and self.feed.backlog:
            self.meter.note_slow_reader(_TICK_SECONDS)
        if self._ticks % _TICKS_PER_STATUS == 0:
            self.pipeline.channels.repeat(self.meter.sample())
            self.publisher.publish_alive()
            if self.assignment.share and (listener := self.host or self.feed) and self.health.is_fit_for_cameras():
                listener.note_pulse(self._pulse())
        self._ticks += 1

    def _pulse(self) -> Pulse:
        load = self.pipeline.channels.node.load or {}
        more = load["estimate"]["more"] if "estimate" in load else None
        return Pulse(*self.assignment.offers.shortage(running_time()), load.get("bottleneck", ""), more)

    def _take_share(self, share: Share) -> None:
        if share != self.assignment.share:
            self.assignment.take_share(share)
            self.gateway.follow_edit()

    def _take_notices(self, feed: Feed) -> None:
        for notice in feed.notices():
            match notice:
                case Outcome():
                    self.assignment.conclude(notice)
                case Rejection():
                    self.pipeline.channels.judge_edit(notice.serial, notice.reason)
                case Share():
                    self._take_share(notice)
                case Watched():
                    feed.watched = notice.prefixes
                    self.pipeline.follow_subscriptions()

    def _apply(self, loaded: Loaded) -> None:
        for stage in loaded.stages:
            if stage not in self.pipeline.stages:
                log.info("loaded %s", stage.summary)
        self.pipeline.configure(loaded)
        self.meter.restart()
        if self.feed:
            self.feed.report_configuration(loaded.configuration.serial)
        if self.host:
            self.host.follow(loaded.configuration)
        self.gateway.follow_edit()

    def _reject(self, rejection: Rejection) -> None:
        self.pipeline.channels.judge_edit(rejection.serial, rejection.reason)
        if self.feed:
            self.feed.report_rejection(rejection)
