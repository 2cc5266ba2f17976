import os
import time

from common.bus import protocol
from common.bus.directory import Bus
from decoder_node import watchdog
from decoder_node.bus import link
from tests.support.processes import wait_for


def test_a_decoder_is_stuck_only_once_its_source_stops_showing_progress(node, bus, monkeypatch):
    exits = []
    monkeypatch.setattr(os, "_exit", exits.append)
    monkeypatch.setattr(link, "_HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(watchdog, "_STEP_SECONDS", 0.01)
    node()
    with link.Link(Bus(str(bus)), protocol.Hello(protocol.VERSION, "a", False, protocol.MEMORY_KINDS), 0.6):
        watchdog.sleep_until(time.monotonic() + 1.5)
        assert not exits
        wait_for(lambda: exits)
