"""A decoder as a child of `framebus run`. Its one argument is its channel, so that `ps` shows it."""

import sys

from common.bus.directory import Bus
from common.log import start_logging
from common.process.lifeline import Lifeline
from decoder_node.errors import IsRecording
from decoder_node.orders import OwnSource, SiteCamera
from decoder_node.position import Position


def _work(orders: OwnSource | SiteCamera, bus: str, start: Position) -> int | IsRecording:
    from decoder_node import node  # slow, so not before the heartbeats have started

    try:
        if isinstance(orders, SiteCamera):
            return node.serve_site_camera(channel, orders, Bus(bus), start)
        return node.serve(orders.source, channel, Bus(bus), orders.settings, start)
    except IsRecording as recording:  # `run` starts it again, as a file, when its turn comes
        return recording


channel = sys.argv[1]
start_logging(f"framebus channel {channel}")
Lifeline().serve(_work)
