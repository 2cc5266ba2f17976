"""A decoder's life: join a node, play the source, and join again if the node goes away."""

import logging
from contextlib import suppress

from common import protocol
from common.bus import Bus
from common.errors import FramebusError
from common.protocol import Hello
from decoder_node.backends import Backends
from decoder_node.bookmark import Bookmark
from decoder_node.link import Link, LinkLost, Refused
from decoder_node.player import Player
from decoder_node.pool import Pool
from decoder_node.settings import DecoderSettings
from decoder_node.source import Source

log = logging.getLogger(__name__)


def serve(source: Source, channel: str, bus_directory: str | None, settings: DecoderSettings, place: Bookmark) -> int:
    """Run until the source is done. Return how many damaged frames it had."""
    bus = Bus(bus_directory)
    hello = Hello(protocol.VERSION, channel, source.camera or settings.live, ("dmabuf", "memfd"))
    if source.camera:  # it opens anew, so nothing of an earlier decoder's numbering holds
        place = Bookmark(sent=place.sent)
    while True:
        with (
            Link(bus, hello) as link,
            Backends(settings.decoder, link.welcome) as backends,
            Pool(link, hello.live, backends.allocate) as pool,
        ):
            player = Player(source, settings, link, backends, pool, place)
            try:
                player.play()
            except LinkLost as error:
                log.warning("%s; joining again", error)
                place = player.resume_from()
                continue
            except FramebusError as error:
                with suppress(LinkLost, Refused):
                    pool.wait_for_all()
                link.report("failed", str(error))
                raise
            link.report("ended")
            if player.damage:
                log.warning("%s: %d damaged frames", source.name, player.damage)
            return player.damage
