"""The fork server of `framebus run` and `framebus decode --count`, and the start of each decoder that it forks."""

import sys
from functools import partial

from common.bus.directory import Bus
from common.process.forking import serve_forks
from common.process.lifeline import Lifeline, die_with_parent
from common.process.title import name_process
from decoder_node import node
from decoder_node.errors import IsRecording
from decoder_node.position import Position
from decoder_node.preload import preload
from decoder_node.tasks import PRELOAD, OwnSource, SiteCamera, Standby


def _work(channel: str, task: OwnSource | SiteCamera | Standby, bus: str, start: Position) -> int | IsRecording:
    if isinstance(task, Standby):
        node.stand_by(Bus(bus), task.given, task.turns)
    name_process(f"framebus channel {channel}")
    try:
        if isinstance(task, SiteCamera):
            return node.serve_site_camera(channel, task, Bus(bus), start)
        return node.serve(task.source, channel, Bus(bus), task.settings, start)
    except IsRecording as recording:  # `run` starts it again, as a file, when its turn comes
        return recording


die_with_parent()
name_process("framebus fork-server")
if PRELOAD in sys.argv:
    preload()
name = serve_forks()
Lifeline().serve(partial(_work, name))
