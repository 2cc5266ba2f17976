"""A decoder's life: get a source, join the node, play, and join again if the node goes away."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

from common.bus import protocol
from common.bus.directory import Bus
from common.bus.protocol import Camera, Hello, Volunteer
from common.errors import FramebusError
from common.process.backoff import Backoff
from common.process.fd_limits import BASE_FDS, require_fds
from common.process.title import name_process
from decoder_node.backends.choice import Backends
from decoder_node.bus.handshake import LinkLost, Refused
from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool
from decoder_node.bus.standby import ASK_SECONDS, wait_for_camera, wait_in_line
from decoder_node.errors import DeviceLost, IsRecording, SourceError
from decoder_node.player import MAX_FILE_ATTEMPTS, Player
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings, settings_for
from decoder_node.sources.pipe import READ_ONCE
from decoder_node.sources.source import Source
from decoder_node.tasks import SiteCamera
from decoder_node.views.lending import Views

log = logging.getLogger(__name__)

_STUCK_TIMEOUTS, _STUCK_SECONDS = 12, 10  # longer than all of a source's own deadlines, one after the other


def serve(
    source: Source, channel: str, bus: Bus, settings: DecoderSettings, start: Position, revision: str = ""
) -> int:
    """Run until the source is done. Return how many faults were skipped.

    Raises `IsRecording` if a camera turns out to be none: the caller decides when it is played as a file.
    """
    require_fds(BASE_FDS, "a decoder")
    position = Position(sent=start.sent) if source.camera else start  # a camera opens anew, with a new epoch
    backoff, failure = Backoff(), None  # `failure` is the cutter's, if it ended the last link
    while True:
        hello = _hello(
            channel, source.camera or settings.live, revision, wants_boxes=settings.doze and source.kind != "images"
        )
        with (
            Link(bus, hello, _STUCK_TIMEOUTS * settings.source_timeout + _STUCK_SECONDS) as link,
            Backends(settings.decoder, link.welcome) as backends,
            Pool(link, hello.live, backends.allocate, settings.crop_fractions) as pool,
            Views(link, pool, backends.allocate, settings.tiling) as views,
        ):
            if isinstance(failure, DeviceLost):
                backends.note_failure(failure)
            player = Player(source, settings, link, backends, pool, position, views)
            try:
                player.play()
            except LinkLost as error:
                if source.pipe:
                    raise SourceError(f"{source.name}: {error}, and {READ_ONCE}") from None
                if player.resume_from() != position:
                    backoff.reset()
                if backoff.failures >= MAX_FILE_ATTEMPTS:
                    raise SourceError(f"{source.name}: {error}") from None
                log.warning("%s; joining again", error)
                position, failure = player.resume_from(), views.failure
                time.sleep(backoff.next_pause() if failure else 0)
                continue
            except FramebusError:
                with suppress(LinkLost, Refused):
                    pool.wait_for_all()
                raise
            link.report("ended")
            if player.damage:
                log.warning(
                    "%s: damaged or cut short, and gave the frames that it has (faults: %d)", source.name, player.damage
                )
            return player.damage


def serve_alone(source: Source, channel: str, bus: Bus, settings: DecoderSettings, revision: str = "") -> int:
    """Like `serve`, for a decoder with no launcher: an address that holds a recording is played at once."""
    try:
        return serve(source, channel, bus, settings, Position(), revision)
    except IsRecording:
        return serve(source.as_recording(), channel, bus, settings, Position(), revision)


def stand_by(bus: Bus, given: Mapping[str, Any], turns: int | None = None) -> NoReturn:
    """Serve whichever configured camera has no decoder, for ever. `given` holds our own flags and environment."""
    request = Volunteer(protocol.VERSION)
    while True:
        name_process("framebus decoder")
        camera = wait_for_camera(bus, request) if turns is None else wait_in_line(bus, request, turns)
        name_process(f"framebus channel {camera.name}")
        log.info("took this camera")
        try:
            source, settings = _prepare(camera, bus, given)
            serve_alone(source, camera.name, bus, settings, camera.revision)
        except Refused as refusal:
            log.info("gave the camera up: %s", refusal)
            time.sleep(0 if refusal.temporary else protocol.SILENCE_SECONDS)
        except FramebusError as error:
            log.error("%s", error)


def serve_site_camera(name: str, task: SiteCamera, bus: Bus, start: Position) -> int:
    """Serve one camera for `framebus run`. If an edit changes it, this waits until `run` ends the process."""
    while True:
        camera = wait_for_camera(bus, Volunteer(protocol.VERSION, name, task.revision))
        try:
            source, settings = _prepare(camera, bus, task.given)
            source = source.as_recording() if task.recording else source
            return serve(source, camera.name, bus, settings, start, camera.revision)
        except Refused as refusal:
            if not refusal.temporary:
                raise
        time.sleep(ASK_SECONDS)


def _prepare(camera: Camera, bus: Bus, given: Mapping[str, Any]) -> tuple[Source, DecoderSettings]:
    try:
        settings = settings_for(camera, given)
        return Source.of_camera(camera.source, settings), settings
    except FramebusError:  # such as a file that this container lacks; the channel must show why
        with Link(bus, _hello(camera.name, True, camera.revision), protocol.SILENCE_SECONDS):
            raise


def _hello(channel: str, live: bool, revision: str, wants_boxes: bool = False) -> Hello:
    return Hello(
        protocol.VERSION,
        channel,
        live,
        protocol.MEMORY_KINDS,
        revision,
        wants_boxes=wants_boxes,
        reconfigures=True,
        cuts_views=True,
    )
