"""Puts the node together, and runs its one loop."""

import faulthandler
import logging
import math
import os
import time
from contextlib import ExitStack

import openvino as ov
import zmq

from common.bus import Bus
from common.errors import UsageError
from common.fds import BASE_FDS, FDS_A_CHANNEL, require_fds
from common.signals import StopSignal
from infer_node.channels import Channels
from infer_node.connection import Frame
from infer_node.engine import Engine
from infer_node.feed import Feed, Record
from infer_node.gateway import Gateway
from infer_node.memory.choice import open_memory
from infer_node.models.loading import load_detector
from infer_node.pipeline import Pipeline
from infer_node.plan import make_plan
from infer_node.publisher import Publisher
from infer_node.requests import RequestPool
from infer_node.results import Results
from infer_node.scheduler import Scheduler
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_TICKS_A_STATUS = 4


def serve(settings: NodeSettings, feed_fd: int | None = None) -> None:
    """Run until SIGINT or SIGTERM."""
    stop = StopSignal()
    bus = Bus(settings.bus)
    require_fds(BASE_FDS + FDS_A_CHANNEL, "a node")
    if settings.wait_for_subscriber and not settings.publish:
        raise UsageError("--wait-for-subscriber needs --publish")
    with ExitStack() as stack:
        context: zmq.Context[zmq.Socket[bytes]] = stack.enter_context(zmq.Context())
        stack.enter_context(bus.locked())
        publisher = stack.enter_context(Publisher(context, settings.publish))
        core = ov.Core()
        plan = make_plan(core, settings)
        detector = load_detector(core, settings)
        memory = stack.enter_context(open_memory(core, plan.device, detector.canvas, settings))
        engine = Engine(detector, memory, plan)
        requests = stack.enter_context(RequestPool([engine.new_request() for _ in range(engine.requests)]))

        feed = None if feed_fd is None else Feed(feed_fd)
        results = Results(detector, settings.threshold, memory.kind, publisher, feed)
        scheduler: Scheduler[Frame] = Scheduler(plan.batch_size, engine.requests, plan.batch_wait)
        pipeline = Pipeline(Channels(results.publish_status), memory, scheduler, requests, results)
        stop.grace = 2.0
        if settings.wait_for_subscriber and not _wait_for_subscriber(publisher, stop):
            return
        gateway = stack.enter_context(Gateway(bus, context, pipeline))
        log.info("ready: %s%s", engine, f"; publishing on {settings.publish}" if settings.publish else "")
        if feed:
            feed.send(Record.STARTED)
        stack.callback(faulthandler.cancel_dump_traceback_later)
        _loop(stop, gateway, pipeline, requests, results, settings.request_timeout)


def _wait_for_subscriber(publisher: Publisher, stop: StopSignal) -> bool:
    """Decoders wait too, since the bus has no sockets yet. False if a signal came first."""
    log.info("waiting for a subscriber")
    while stop.fileno() not in zmq.select([publisher.socket, stop.fileno()], [], [])[0]:
        prefix = publisher.read_subscription()
        if prefix is not None and b"det/".startswith(prefix[:4]):
            return True
    return False


def _loop(
    stop: StopSignal,
    gateway: Gateway,
    pipeline: Pipeline,
    requests: RequestPool,
    results: Results,
    timeout: float,
) -> None:
    publisher, feed = results.publisher, results.feed
    poller = zmq.Poller()
    for source in (stop.fileno(), gateway.fileno(), gateway.router, requests.fileno(), publisher.socket):
        poller.register(source, zmq.POLLIN)
    next_tick, ticks = time.monotonic(), 0
    while True:
        if feed:
            poller.register(feed.fileno(), zmq.POLLOUT if feed.backlog else 0)
        sleep = min(next_tick, pipeline.scheduler.due()) - time.monotonic()
        woken = dict(poller.poll(math.ceil(max(0.0, sleep) * 1000)))
        now = time.monotonic()
        if stop.fileno() in woken:
            return
        if gateway.fileno() in woken:
            gateway.read_control(now)
        if gateway.router in woken:  # before requests come free, so that they get the newest frames
            gateway.read_frames(now)
        if requests.fileno() in woken:
            pipeline.collect()
        if feed and feed.backlog:
            feed.flush()
        if publisher.socket in woken:
            publisher.read_subscription()
        pipeline.dispatch(now)
        if now >= next_tick:
            next_tick, ticks = max(next_tick + _TICK_SECONDS, now), ticks + 1
            gateway.drop_the_silent(now)
            if ticks % _TICKS_A_STATUS == 1:
                pipeline.channels.repeat()
                _exit_if_hung(requests, timeout)


def _exit_if_hung(requests: RequestPool, timeout: float) -> None:
    """Nothing takes a request back from a hung device, so the node leaves it to its supervisor."""
    if requests.stuck_for() > timeout:
        log.error("an inference has not returned in %g s (--request-timeout), so the node exits", timeout)
        os._exit(1)
    # If it is this thread that a driver holds, it will not be back to wind this up again.
    faulthandler.dump_traceback_later(timeout + 5, exit=True)
