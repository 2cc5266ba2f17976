"""A decoder's life: join a node, play the source, and join again if the node goes away."""

import logging
from contextlib import suppress
from dataclasses import replace

from common.bus import protocol
from common.bus.directory import Bus
from common.bus.protocol import Hello
from common.errors import FramebusError
from common.process.fd_limits import BASE_FDS, require_fds
from decoder_node.backends.choice import Backends
from decoder_node.bus.handshake import LinkLost, Refused
from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool
from decoder_node.errors import IsRecording
from decoder_node.player import Player
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source

log = logging.getLogger(__name__)

_STUCK_TIMEOUTS, _STUCK_SECONDS = 12, 10  # longer than all of a source's own deadlines, one after the other


def serve(
    source: Source,
    channel: str,
    bus_directory: str | None,
    settings: DecoderSettings,
    position: Position,
    revision: str = "",
) -> int:
    """Run until the source is done. Return how many faults were skipped."""
    bus = Bus(bus_directory)
    require_fds(BASE_FDS, "a decoder")
    start = position
    if source.camera:  # it opens anew, so nothing of an earlier decoder's numbering holds
        position = Position(sent=position.sent)
    while True:
        hello = Hello(
            protocol.VERSION, channel, source.camera or settings.live, protocol.MEMORY_KINDS, revision, settings.filter
        )
        with (
            Link(bus, hello, _STUCK_TIMEOUTS * settings.source_timeout + _STUCK_SECONDS) as link,
            Backends(settings.decoder, link.welcome) as backends,
            Pool(link, hello.live, backends.allocate, settings.crop_fractions) as pool,
        ):
            player = Player(source, settings, link, backends, pool, position)
            try:
                player.play()
            except LinkLost as error:
                log.warning("%s; joining again", error)
                position = player.resume_from()
                continue
            except IsRecording:
                source, position = replace(source, camera=False), start
                continue
            except FramebusError as error:
                with suppress(LinkLost, Refused):
                    pool.wait_for_all()
                link.report("failed", str(error))
                raise
            link.report("ended")
            if player.damage:
                log.warning(
                    "%s: damaged or cut short, and gave the frames that it has (faults: %d)", source.name, player.damage
                )
            return player.damage
