"""A decoder with no source of its own: it takes whichever configured camera has none, and else stands by."""

import logging
import time
from collections.abc import Mapping
from typing import Any, NoReturn

from common.bus import protocol
from common.bus.directory import Bus
from common.bus.protocol import Camera, Hello, Volunteer
from common.errors import FramebusError
from common.log import start_logging
from decoder_node.bus.handshake import Refused, handshake
from decoder_node.bus.link import Link
from decoder_node.node import serve
from decoder_node.position import Position
from decoder_node.settings import settings_for
from decoder_node.sources.source import Source

log = logging.getLogger(__name__)

_ASK_SECONDS = 0.2


def stand_by(bus_directory: str | None, given: Mapping[str, Any]) -> NoReturn:
    """`given` holds the decoder's own flags and environment."""
    bus = Bus(bus_directory)
    while True:
        start_logging("framebus decoder")
        camera = _wait_for_camera(bus)
        start_logging(f"framebus channel {camera.name}")
        log.info("took this camera")
        try:
            _serve(camera, bus, given)
        except Refused as refusal:
            log.info("gave the camera up: %s", refusal)
            time.sleep(0 if refusal.temporary else protocol.SILENCE_SECONDS)
        except FramebusError as error:
            log.error("%s", error)


def _wait_for_camera(bus: Bus) -> Camera:
    told = False
    while True:
        try:
            sock, camera = handshake(bus, Volunteer(protocol.VERSION), Camera, persist=False)
            sock.close()
            return camera
        except Refused as refusal:
            if not refusal.temporary:
                raise
        if not told:
            log.info("standing by: every camera has a decoder")
        told = True
        time.sleep(_ASK_SECONDS)


def _serve(camera: Camera, bus: Bus, given: Mapping[str, Any]) -> None:
    try:
        settings = settings_for(camera, given)
        source = Source.parse(camera.source, settings.user, settings.secret)
    except FramebusError as error:  # such as a file that this container lacks; the channel must show why
        hello = Hello(protocol.VERSION, camera.name, True, protocol.MEMORY_KINDS, camera.revision)
        with Link(bus, hello, protocol.SILENCE_SECONDS) as link:
            link.report("failed", str(error))
        raise
    serve(source, camera.name, str(bus.directory), settings, Position(), camera.revision)
