"""Puts the node together."""

import gc
import logging
from collections.abc import Iterable
from contextlib import ExitStack

import zmq

from common.bus.directory import Bus
from common.process.fd_limits import BASE_FDS, FDS_PER_CHANNEL, require_fds
from common.process.heap import return_spare_memory
from common.process.signals import StopSignal
from common.publish.publisher import Publisher
from infer_node.bus.assignment import Assignment
from infer_node.bus.channels import Channels
from infer_node.bus.gateway import Gateway
from infer_node.configuration import Configuration
from infer_node.hosting import Hosting
from infer_node.loop import Loop
from infer_node.monitoring.health import Health
from infer_node.monitoring.load import LoadMeter
from infer_node.monitoring.watchdog import start_watchdog
from infer_node.notices import Rejection, Share
from infer_node.pipeline import Pipeline
from infer_node.publish.feed import Feed
from infer_node.publish.results import Results
from infer_node.settings import NodeSettings
from infer_node.stage.device import Device
from infer_node.stage.loader import Loader

log = logging.getLogger(__name__)


def serve(
    settings: NodeSettings,
    configuration: Configuration,
    edits: Iterable[Configuration | Rejection],
    feed: Feed | None = None,
    host: Hosting | None = None,
) -> None:
    """Run until SIGINT or SIGTERM. `edits` is read on another thread, so it may block."""
    stop, bus, health = StopSignal(), Bus(settings.bus), Health(settings.request_timeout)
    require_fds(BASE_FDS + FDS_PER_CHANNEL, "a node")
    settings.check()
    gc.collect()
    gc.freeze()  # the modules live for good, so no collection need look at them again
    with ExitStack() as models, ExitStack() as sockets:  # the sockets close first: a compilation may take a while
        context: zmq.Context[zmq.Socket[bytes]] = sockets.enter_context(zmq.Context())
        sockets.enter_context(bus.locked())
        publisher = sockets.enter_context(
            Publisher(context, settings.publish, settings.secret_key, settings.allowed_keys, host)
        )
        if settings.http:
            from infer_node.monitoring.http import start_http

            start_http(settings.http, health)
        if feed:
            sockets.callback(feed.finish)
        results = Results(publisher, feed, settings.previews)
        channels = Channels(results.publish_status, launched=feed is not None)
        assignment = Assignment(channels, Share({}) if settings.in_cluster else None)

        device = models.enter_context(Device(settings))
        start_watchdog(health, device.checking)
        pipeline = models.enter_context(Pipeline(channels, assignment, results))
        loader = models.enter_context(Loader(device))
        pipeline.configure(loader.load(configuration))
        stop.grace = 9.5 if host else 2.0
        return_spare_memory()
        if settings.wait_for_subscriber and not publisher.wait_for_subscriber(stop.fileno()):
            return  # decoders wait too, since the bus has no sockets yet
        if settings.private_endpoint:
            publisher.bind_private(settings.private_endpoint)

        meter = LoadMeter(pipeline, settings.threads)
        gateway = sockets.enter_context(
            Gateway(bus, context, pipeline, assignment, device.on_nvidia, meter.limits.cpus)
        )
        facts = [stage.summary for stage in pipeline.stages] or ["no model is needed yet"]
        log.info("ready: %s%s", "; ".join(facts), f"; publishing on {settings.publish}" if settings.publish else "")
        if feed:
            feed.report_configuration(configuration.serial)
        loader.follow(edits)
        Loop(gateway, pipeline, assignment, loader, publisher, feed, health, meter, stop, host).run()
