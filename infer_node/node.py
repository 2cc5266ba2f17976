"""Puts the node together."""

import ctypes
import gc
import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import msgpack
import openvino as ov
import zmq

from common.bus.directory import Bus
from common.bus.protocol import Camera
from common.errors import UsageError
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, require_fds
from common.process.signals import StopSignal
from common.publish.publisher import Publisher
from infer_node.bus.channels import Channels
from infer_node.bus.connection import Frame
from infer_node.bus.gateway import Gateway
from infer_node.loop import Loop, wait_for_subscriber
from infer_node.memory.choice import open_memory
from infer_node.models.detections import Selection
from infer_node.models.labels import class_ids
from infer_node.models.loading import load_detector
from infer_node.monitoring.health import Health
from infer_node.pipeline import Pipeline
from infer_node.publish.feed import Feed, Record
from infer_node.publish.results import Results
from infer_node.settings import NodeSettings
from infer_node.stage.engine import Engine
from infer_node.stage.plan import make_plan, on_nvidia
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import Scheduler

log = logging.getLogger(__name__)

NewCameras = Callable[[Mapping[int, str]], Mapping[str, Camera] | None]
"""Given the model's labels: the configured cameras, on the first call and after each edit."""


def serve(settings: NodeSettings, feed_fd: int | None = None, new_cameras: NewCameras = lambda _: None) -> None:
    """Run until SIGINT or SIGTERM."""
    stop, bus, health = StopSignal(), Bus(settings.bus), Health(settings.request_timeout)
    require_fds(BASE_FDS + FDS_PER_CHANNEL, "a node")
    if settings.wait_for_subscriber and not settings.publish:
        raise UsageError("--wait-for-subscriber needs --publish")
    with ExitStack() as stack:
        context: zmq.Context[zmq.Socket[bytes]] = stack.enter_context(zmq.Context())
        stack.enter_context(bus.locked())
        publisher = stack.enter_context(
            Publisher(context, settings.publish, settings.secret_key, settings.allowed_keys)
        )
        if settings.http:
            from infer_node.monitoring.http import serve_http

            stack.enter_context(serve_http(settings.http, health))
        core = ov.Core()
        plan = make_plan(core, settings)
        detector = load_detector(core, settings, plan.batch_size)
        log.info("%s", detector)
        plan = plan.for_batch(detector.fixed_batch)
        selection = Selection(settings.threshold, class_ids(detector.labels, settings.classes), settings.max_objects)
        memory = stack.enter_context(open_memory(core, plan.device, detector.canvas, settings))
        engine = Engine(detector, memory, plan)
        requests = stack.enter_context(RequestPool([engine.new_request() for _ in range(engine.requests)]))

        feed = None if feed_fd is None else Feed(feed_fd)
        results = Results(detector, selection, memory.kind, publisher, feed, settings.previews)
        scheduler: Scheduler[Frame] = Scheduler(plan.batch_size, engine.requests, plan.batch_wait)
        pipeline = Pipeline(Channels(results.publish_status), memory, scheduler, requests, results)
        stop.grace = 2.0
        _return_spare_memory()
        if settings.wait_for_subscriber and not wait_for_subscriber(publisher, stop):
            return
        gateway = stack.enter_context(Gateway(bus, context, pipeline, on_nvidia(core, plan.device)))
        log.info("ready: %s%s", engine, f"; publishing on {settings.publish}" if settings.publish else "")
        if feed:
            feed.send(Record.STARTED, [msgpack.packb(list(detector.labels.items()))])
        Loop(gateway, pipeline, publisher, feed, health, partial(new_cameras, detector.labels)).run(stop)


def _return_spare_memory() -> None:
    """Compiling leaves much of the heap free, and glibc would keep it."""
    gc.collect()
    gc.freeze()  # what lives now lives for good, so no collection need look at it again
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
