"""Plays a source into the pool, for as long as one link to the node lasts."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET, structs

from common.bus.protocol import Ready
from common.process.backoff import Backoff
from decoder_node import recorded
from decoder_node.backends.choice import Backends, Schedule, decode_all
from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool
from decoder_node.errors import DeviceLost, NoPicture, SourceError
from decoder_node.picture.picture import Filled, Picture
from decoder_node.picture.preview import make_preview
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from decoder_node.sources.timing import Pacer, RateLimit, Timeline
from decoder_node.status import SourceStatus
from decoder_node.views.lending import Views

if TYPE_CHECKING:  # these need numpy
    from decoder_node.doze.channel import DozingChannel
    from decoder_node.picture.motion_gate import MotionGate

log = logging.getLogger(__name__)

MAX_FILE_ATTEMPTS = 10
_PREVIEWS_PER_SECOND = 12.5


class _Stream(NamedTuple):
    """An open source. If it is `paced`, each picture waits for its time."""

    pictures: Iterator[Picture]
    timeline: Timeline
    rate: RateLimit
    paced: bool


@dataclass
class Player:
    source: Source
    settings: DecoderSettings
    link: Link
    backends: Backends
    pool: Pool
    position: Position
    views: Views
    damage: int = 0
    _status: SourceStatus = field(init=False)
    _gate: "MotionGate | None" = None
    _doze: "DozingChannel | None" = None
    _schedule: Schedule = field(init=False)
    _previews: RateLimit = field(init=False)
    _clock: recorded.Clock = field(init=False)

    def __post_init__(self) -> None:
        self._clock, self._schedule = recorded.Clock(self.source, self.settings), decode_all
        self._status = SourceStatus(self.source.name, self.link, self.settings.key_frames_only)
        if self.settings.doze and self.source.kind != "images":
            from decoder_node.doze import channel, dozer

            self._doze = channel.DozingChannel(self.source.name, self.link, self.pool, self.views.tiles)
            self._schedule = partial(dozer.pictures, self._doze)

    def play(self) -> None:
        """Returns when a file has ended, or `--max-frames` is reached, and every slot is back."""
        backoff, last_reason, camera = Backoff(), "", self.source.camera
        while not self._reached_max_frames():
            try:
                self._play_epoch()
                if self._reached_max_frames() or not (camera or self.settings.loop):
                    break
                if camera:
                    raise SourceError(f"{self.source.name}: the stream ended")
                self.position = self.position.next_epoch()
            except (SourceError, DeviceLost) as error:
                if self._status.online:
                    backoff.reset()
                if isinstance(error, DeviceLost):
                    self.backends.note_failure(error)
                if not camera and (isinstance(error, SourceError) or backoff.failures >= MAX_FILE_ATTEMPTS):
                    raise
                if self._status.online or str(error) != last_reason:
                    log.warning("%s; trying again", last_reason := str(error))
                self._go_offline(last_reason, backoff.next_pause())
        self.pool.wait_for_all()

    def resume_from(self) -> Position:
        """A file goes back to the first frame that was not freed. A camera cannot go back."""
        if self.source.camera:
            return self.position.next_epoch()
        return next(iter(self.pool.lent.values()), self.position)

    def _go_offline(self, reason: str, pause: float) -> None:
        self._status.report_offline(reason)
        self.pool.idle(pause)
        self._follow_node()
        self.link.counters.reconnects += 1
        if self.source.camera:
            self.position = self.position.next_epoch()

    def _play_epoch(self) -> None:
        pacer, index, self.damage, self._previews = Pacer(), -1, 0, RateLimit(_PREVIEWS_PER_SECOND)
        self._renew_gate()
        with ExitStack() as stack:
            stream = self._open(stack)
            for index, picture in enumerate(stream.pictures):
                self.link.touch()
                seconds = stream.timeline.advance(picture.timestamp)
                self._clock.advance(picture.timestamp, seconds)
                if picture.passed_over:
                    self._pass_over(picture, stream.rate.pass_over(seconds, stream.timeline.by_arrival))
                    continue
                wanted = picture.fill is not None and stream.rate.admits(seconds, stream.timeline.by_arrival)
                if index < self.position.frame:  # these have their results from before a restart
                    continue
                if stream.paced:
                    self.pool.idle(pacer.delay(seconds, time.monotonic()))
                self._offer(picture, seconds, wanted, stream.timeline.arrival)
                if self._reached_max_frames():
                    break
        if index < 0 or not (self.position.sent or self.source.camera):
            raise NoPicture(self.source.name, self.settings.key_frames_only)

    def _open(self, stack: ExitStack) -> _Stream:
        recorded.check(self.source, self.settings)
        if self.source.kind == "images":
            from decoder_node.sources import images

            pictures = stack.enter_context(closing(images.pictures(self.source, self.pool, self._count_damage)))
            return _Stream(pictures, Timeline(images.INTERVAL, False), RateLimit(self.settings.fps), self.settings.live)
        video = stack.enter_context(Video(self.source, self.settings, self._count_damage, self._wait_for_key_frame))
        self._clock.open(video)
        decode = partial(self.backends.pictures, video, self.pool, self._schedule)
        pictures = stack.enter_context(closing(video.pictures(decode)))
        paced = video.comes_in_bursts if self.source.camera else self.settings.live
        return _Stream(pictures, video.timeline, video.rate, paced)

    def _wait_for_key_frame(self, seconds: float) -> None:
        self.pool.make_room()  # since that is how a dead node is noticed
        self._status.report_key_frame_wait(seconds)

    def _follow_node(self) -> None:
        """Takes the node's new settings, if the model or the filter was edited. The source stays open."""
        if self.link.outdated:
            self.pool.reconfigure()
            self.views.follow_node()
            if self._gate:
                self._gate.reset()  # no frame may reuse the old model's objects

    def _renew_gate(self) -> None:
        if self._doze:
            self._doze.start_epoch()
            self._gate = self._doze.gate
        elif self.settings.motion_gate:
            from decoder_node.picture.motion_gate import MotionGate

            self._gate = MotionGate()

    def _pass_over(self, picture: Picture, due: bool) -> None:
        dropped = due and picture.passed_over == "shed"
        self.link.counters.dropped += dropped
        self.link.counters.skipped += not dropped
        self.position = structs.replace(self.position, frame=self.position.frame + 1)

    def _offer(self, picture: Picture, seconds: float, wanted: bool, arrival: float) -> None:
        if not self._status.online or (self._status.waiting and picture.fill):
            self._status.report_online(self._doze.reason if self._doze else "", picture.decoder, self.backends.warning)
        position, counters, read_at = self.position, self.link.counters, time.time()
        if self._doze and arrival and wanted:
            read_at = self._doze.wait_for_turn(arrival)
        self._follow_node()
        room = self.pool.make_room()  # also for a skipped frame, since that is how a dead node is noticed
        filled = picture.fill() if picture.fill and wanted and room else None
        if filled:
            self._lend(picture, filled, seconds, read_at)
        counters.decoded += picture.fill is not None
        counters.skipped += not wanted
        counters.dropped += wanted and not room
        self.position = Position(position.series, position.opening, position.frame + 1, position.sent + bool(filled))

    def _lend(self, picture: Picture, filled: Filled, seconds: float, read_at: float) -> None:
        reused, unchanged = self._compare(self._gate, picture, filled, seconds) if self._gate else (False, [])
        ready = self._describe(picture, filled, seconds, read_at, reused)
        if self.pool.keeps_pictures and not reused:
            self.views.lend(ready, self.position, picture, unchanged)
        else:
            self.pool.lend(ready, self.position)

    def _compare(self, gate: "MotionGate", picture: Picture, filled: Filled, seconds: float) -> tuple[bool, list[int]]:
        """Whether the frame may reuse objects, and if not, which of its tiles may."""
        dozing, tiles = self._doze is not None and self._doze.dozing, self.views.tiles
        if not (tiles and (detail := tiles.detail(picture))):
            return gate.unchanged(filled.pixels(), filled.placement, seconds, dozing), []
        if gate.unchanged(*detail, seconds, dozing):
            return True, []
        return False, gate.unchanged_tiles(tiles.regions(filled.placement))

    def _describe(self, picture: Picture, filled: Filled, seconds: float, read_at: float, reused: bool) -> Ready:
        at, jpeg = filled.placement, None
        if self.link.watched and self._previews.admits(seconds):
            frame, cropped = filled.for_preview()
            jpeg = make_preview(frame, at, cropped)
        shot_at = self._clock.of_image(picture.path) if picture.path else self._clock.of_frame(seconds)
        return Ready(
            self.pool.generation,
            filled.slot,
            self.position.epoch,
            self.position.frame,
            None if self.source.kind == "images" else seconds,
            read_at,
            at.width,
            at.height,
            at.rect,
            picture.file or (self.source.name if self.source.kind == "video" else None),
            at.crop,
            reused,
            jpeg,
            UNSET if shot_at is None else shot_at,
        )

    def _reached_max_frames(self) -> bool:
        """At the limit, it waits for all slots: the node may drop a live frame, which then does not count."""
        if self.settings.max_frames is None or self.position.sent < self.settings.max_frames:
            return False
        self.pool.wait_for_all()
        self.position, self.pool.unused = structs.replace(self.position, sent=self.position.sent - self.pool.unused), 0
        return self.position.sent >= self.settings.max_frames

    def _count_damage(self) -> None:
        self.damage += 1
        self.link.counters.errors += 1
