"""Asks the node for a configured camera, and waits until it has one to give."""

import fcntl
import logging
import time

from common.bus.directory import Bus
from common.bus.protocol import Camera, Volunteer
from decoder_node.bus.handshake import Refused, handshake

log = logging.getLogger(__name__)

ASK_SECONDS = 0.2


def wait_in_line(bus: Bus, request: Volunteer, turns: int) -> Camera:
    """Asks under a lock on `turns`, which dies with the process. Hundreds of spares at once would swamp the node."""
    fcntl.lockf(turns, fcntl.LOCK_EX)
    try:
        return wait_for_camera(bus, request)
    finally:
        fcntl.lockf(turns, fcntl.LOCK_UN)


def wait_for_camera(bus: Bus, request: Volunteer) -> Camera:
    logged = False
    while True:
        try:
            sock, camera = handshake(bus, request, Camera, persist=False)
            sock.close()
            return camera
        except Refused as refusal:
            if not refusal.temporary:
                raise
        if not (logged or request.channel):
            log.info("standing by: every camera has a decoder")
        logged = True
        time.sleep(ASK_SECONDS)
