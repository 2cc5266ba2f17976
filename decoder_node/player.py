"""Plays a source into the pool, for as long as one link to the node lasts."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass

from common.backoff import Backoff
from common.protocol import Ready
from decoder_node.backends import Backends
from decoder_node.bookmark import Bookmark
from decoder_node.link import Link
from decoder_node.picture import Picture
from decoder_node.pool import Pool
from decoder_node.settings import DecoderSettings
from decoder_node.source import Source, SourceError
from decoder_node.timing import Pace, RateLimit, Timeline
from decoder_node.video import Video

log = logging.getLogger(__name__)


@dataclass
class Player:
    source: Source
    settings: DecoderSettings
    link: Link
    backends: Backends
    pool: Pool
    place: Bookmark
    damage: int = 0
    _online: bool = False

    def play(self) -> None:
        """Returns when a file has ended, or `--max-frames` is reached, and every slot is back."""
        if self.source.camera:
            self._play_camera()
        else:
            self._play_lap()
            while self.settings.loop and not self._enough():
                self.place = self.place.next_lap()
                self._play_lap()
        self.pool.wait_for_all()

    def resume_from(self) -> Bookmark:
        """A file goes back to the first frame that was not freed. A camera cannot go back."""
        if self.source.camera:
            return self.place.next_lap()
        return next(iter(self.pool.lent.values()), self.place)

    def _play_camera(self) -> None:
        backoff, last_reason = Backoff(), ""
        while True:
            try:
                self._play_lap()
                reason = f"{self.source.name}: the stream ended"
            except SourceError as error:
                reason = str(error)
            if self._enough():
                return
            if self._online:
                backoff.reset()
            if self._online or reason != last_reason:
                log.warning("%s; trying again", reason)
            self._online, last_reason = False, reason
            self.link.report("offline", reason)
            self.pool.idle(backoff.next_pause())
            self.link.counters.reconnects += 1
            self.place = self.place.next_lap()

    def _play_lap(self) -> None:
        if self._enough():
            return
        rate, pace, index = RateLimit(self.settings.fps), Pace(), -1
        with (
            Video(self.source, self._count_damage) as video,
            closing(self.backends.pictures(video, self.pool)) as pictures,
        ):
            timeline = Timeline(video.interval, self.source.camera)
            for index, picture in enumerate(pictures):
                pts = timeline.advance(picture.stamp)
                wanted = rate.admits(pts)
                if index < self.place.frame:  # these have their results from before a restart
                    continue
                if self.settings.live and not self.source.camera:
                    self.pool.idle(pace.delay(pts, time.monotonic()))
                self._offer(picture, pts, wanted)
                if self._enough():
                    break
            if index < 0:
                raise SourceError(f"{self.source.name}: no frame of its video could be decoded")

    def _offer(self, picture: Picture, pts: float, wanted: bool) -> None:
        if not self._online:
            self._online = True
            self.link.report("online", decoder=picture.decoder)
        place, counters, read_at = self.place, self.link.counters, time.time()
        counters.decoded += 1
        sent = False
        room = self.pool.make_room()  # also for a skipped frame, since that is how a dead node is noticed
        if not wanted:
            counters.skipped += 1
        elif not room:
            counters.dropped += 1
        else:
            slot, at = picture.fill()
            file = None if self.source.camera else self.source.name
            ready = Ready(
                self.pool.generation,
                slot,
                place.epoch,
                place.frame,
                pts,
                read_at,
                at.width,
                at.height,
                at.rect,
                file,
            )
            self.pool.lend(ready, place)
            sent = True
        self.place = Bookmark(place.series, place.lap, place.frame + 1, place.sent + sent)

    def _enough(self) -> bool:
        return self.settings.max_frames is not None and self.place.sent >= self.settings.max_frames

    def _count_damage(self) -> None:
        self.damage += 1
        self.link.counters.errors += 1
