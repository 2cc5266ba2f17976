"""The node's one loop. It sleeps in a single poll until a socket, a request or a deadline needs it."""

import faulthandler
import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import zmq

from common.bus.protocol import Camera
from common.process.signals import StopSignal
from common.publish.publisher import Publisher
from infer_node.bus.gateway import Gateway
from infer_node.monitoring.health import Health
from infer_node.pipeline import Pipeline
from infer_node.publish.feed import Feed

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_TICKS_PER_STATUS = 4


@dataclass
class Loop:
    gateway: Gateway
    pipeline: Pipeline
    publisher: Publisher
    feed: Feed | None
    health: Health
    new_cameras: Callable[[], Mapping[str, Camera] | None]
    _ticks: int = 0

    def run(self, stop: StopSignal) -> None:
        gateway, pipeline, publisher, feed = self.gateway, self.pipeline, self.publisher, self.feed
        poller = zmq.Poller()
        for source in (stop.fileno(), gateway.fileno(), gateway.router, pipeline.requests.fileno(), publisher.socket):
            poller.register(source, zmq.POLLIN)
        publisher.read_subscriptions()  # before any decoder is told whether previews are wanted
        self._tick(time.monotonic())
        while True:
            if feed:
                poller.register(feed.fileno(), zmq.POLLOUT if feed.backlog else 0)
            next_tick = self.health.ticked + _TICK_SECONDS
            sleep = min(next_tick, pipeline.scheduler.due()) - time.monotonic()
            woken = dict(poller.poll(math.ceil(max(0.0, sleep) * 1000)))
            now = time.monotonic()
            if stop.fileno() in woken:
                return
            if gateway.fileno() in woken:
                gateway.read_control(now)
            if gateway.router in woken:  # before requests come free, so that they get the newest frames
                gateway.read_frames(now)
            if pipeline.requests.fileno() in woken:
                pipeline.collect()
            if feed and feed.backlog:
                feed.flush()
            if publisher.socket in woken:
                publisher.read_subscriptions()
            pipeline.dispatch(now)
            if now >= next_tick:
                self._tick(now)

    def _tick(self, now: float) -> None:
        self.health.ticked, self.health.pipeline = now, self.pipeline
        if (cameras := self.new_cameras()) is not None:
            self.pipeline.roster.update(cameras)
            self.gateway.drop_the_outdated()
        self.gateway.drop_silent_decoders(now)
        if self._ticks % _TICKS_PER_STATUS == 0:
            self.pipeline.channels.repeat()
            self.publisher.publish_alive()
            self._exit_if_hung()
        self._ticks += 1

    def _exit_if_hung(self) -> None:
        """Nothing takes a request back from a hung device, so the node leaves it to its supervisor."""
        timeout = self.health.request_timeout
        if self.pipeline.requests.stuck_for() > timeout:
            log.error("an inference has not returned in %g s (--request-timeout), so the node exits", timeout)
            os._exit(1)
        # If it is this thread that a driver holds, it will not be back to wind this up again.
        faulthandler.dump_traceback_later(timeout + 5, exit=True)


def wait_for_subscriber(publisher: Publisher, stop: StopSignal) -> bool:
    """Decoders wait too, since the bus has no sockets yet. False if a signal came first."""
    log.info("waiting for a subscriber")
    while not publisher.has_subscriber:
        if stop.fileno() in zmq.select([publisher.socket, stop.fileno()], [], [])[0]:
            return False
        publisher.read_subscriptions()
    return True
