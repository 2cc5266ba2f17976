"""An open source: its video stream's packets, whichever back end decodes them."""

import logging
import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import dropwhile
from typing import Any, Self, cast

import av
from av.container import InputContainer
from av.format import Flags

from decoder_node.errors import NoKeyFrame, NoPicture, SourceError
from decoder_node.picture.picture import Packets, Picture
from decoder_node.settings import DecoderSettings
from decoder_node.sources.demuxer import Demuxer
from decoder_node.sources.opening import open_container
from decoder_node.sources.packets import losses, stamp_order
from decoder_node.sources.packets.seams import mark_seams
from decoder_node.sources.packets.timestamps import decoding_time, is_leading
from decoder_node.sources.reader import PacketReader
from decoder_node.sources.source import Source
from decoder_node.sources.timing import CameraTimeline, RateLimit, Timeline

log = logging.getLogger(__name__)

_MAX_KEPT = 250  # of a camera's packets, which may go on for minutes before the first picture
_MAX_GARBLED = 1000
_TIMING_FLAGS = cast(int, (Flags.no_timestamps | Flags.ts_discont).value)


class Video:
    """Has one part, or several if recordings were joined. A back end starts afresh at each.

    Until `commit`, `packets` gives all of a part's packets again, so that a second back end can start over.

    Args:
        on_damage: Called for each fault in the data.
        on_wait: Called for each packet while a camera waits for a key frame, with the seconds that it has waited.

    Attributes:
        stamped: Whether the format stores timestamps.
        has_pts: Whether the packets' timestamps are in the order of display.
        tick: The stream's time base, in seconds.
        interval: The nominal time between two frames.
        units: Reads the packets of H.264 and HEVC. None for other codecs.
    """

    _at_seam: bool
    _stored: int  # frames in this part, if each packet is one

    def __init__(
        self,
        source: Source,
        settings: DecoderSettings,
        on_damage: Callable[[], None],
        on_wait: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        self.source, self.settings, self.on_damage, self._on_wait = source, settings, on_damage, on_wait
        with ExitStack() as stack:
            self._demuxer = Demuxer(source, settings, stack)
            self._begin(open_container(self._demuxer))
            self._demuxer.stack = stack.pop_all()
        flags, form = Flags(self._container.format.flags & _TIMING_FLAGS), self._container.format.name
        self.stamped = Flags.no_timestamps not in flags and not form.endswith("pipe")
        self.timeline = (
            CameraTimeline(self.interval, self.stamped)
            if source.camera and not self.comes_in_bursts
            else Timeline(self.interval, may_jump=Flags.ts_discont in flags)
        )
        self.rate = RateLimit(settings.fps)

    def pictures(self, decode: Callable[[], Generator[Picture, None, None]]) -> Generator[Picture, None, None]:
        """Runs a back end over each part of the source, and accounts for the frames that do not come out of it."""
        total = lost = 0
        while True:
            count = 0
            with suppress(NoPicture), closing(decode()) as pictures:
                for picture in pictures:
                    if self._stamps:
                        picture.timestamp = self._stamps.take()
                    self._skip_if_garbled(picture)
                    self._log_closed_gap(picture)
                    count += 1
                    yield picture
            total += count
            lost += max(0, int(self._stored * losses.frames_per_packet(self.stream.codec_context)) - count)
            if not self._next_part():
                break
        if not total:
            raise NoPicture(self.source.name, self.settings.key_frames_only)
        if lost and not self.source.camera:
            log.warning("%s: %d of its frames could not be decoded", self.source.name, lost)
            self.on_damage()

    def packets(self) -> Iterator["av.Packet[Any]"]:
        kept = list(self._kept)
        if not self._keeping:
            self._kept.clear()
        while kept:
            yield kept.pop(0)
        for packet in () if self._at_seam else self._marked:
            if packet is None:
                self._at_seam = True
                return
            self._stored += not packet.is_discard
            if self._stamps:
                self._stamps.note(packet)
            if self._keeping:
                self._kept.append(packet)
            yield packet

    def from_key_frame(self, packets: Packets, first_pts: int | None) -> Iterator["av.Packet[Any]"]:
        """Drops the packets before FFmpeg's first frame. A GPU might show them, although they lack references."""
        if self._kept and not any(map(self.is_key_frame, self._kept)):
            raise NoKeyFrame
        packets = dropwhile(lambda packet: not self.is_key_frame(packet), packets)
        if (key := next(packets, None)) is not None:
            yield key
            skipped = key.pts == first_pts  # otherwise FFmpeg shows the leading frames
            yield from dropwhile(lambda packet: skipped and is_leading(packet, key), packets)

    def is_key_frame(self, packet: "av.Packet[Any]") -> bool:
        return self._reader.is_key_frame(packet)

    def seconds(self, pts: int | None) -> float | None:
        return None if pts is None or not self.has_pts else pts * self.tick

    def may_want(self, pts: int) -> bool:
        """Whether `--fps` is likely to want a frame that is still to come."""
        in_order = not self.stream.codec_context.has_b_frames  # then it is the very next, and nothing need be guessed
        by_arrival, seconds = self.timeline.by_arrival, self.timeline.predict(pts * self.tick)
        if seconds is None or (by_arrival and not in_order):
            return True
        return self.rate.will_admit(seconds, math.inf if in_order else self.interval, by_arrival)

    def commit(self) -> None:
        """The back end is chosen, so no more packets are kept for another."""
        self._keeping = False

    def note_frame(self, width: int, height: int) -> None:
        """Every back end calls this for each frame that it decodes."""
        self._reader.note_frame(width, height)

    def note_failure(self) -> None:
        """The codec has refused the last packet."""
        self.on_damage()
        if self._stamps:
            self._stamps.drop_last()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._demuxer.stack.close()

    def _begin(self, container: InputContainer) -> None:
        camera, self._container = self.source.camera, container
        reader = self._reader = PacketReader(self._demuxer, container, self.on_damage, self._on_wait)
        self.stream, self.units, self.tick, self.interval = reader.stream, reader.units, reader.tick, reader.interval
        codec, self.comes_in_bursts = self.stream.codec_context, reader.is_hls
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        self.has_pts = not (codec.has_b_frames and container.format.name in stamp_order.FORMATS)
        self._missing = None if reader.is_hls else losses.MissingData(camera, self.on_damage)
        self._garbled: deque[float | None] = deque(maxlen=_MAX_GARBLED)
        packets: Iterator[av.Packet[Any]] = iter(self._read, None)
        if codec.has_b_frames and self.has_pts and not camera:
            self.has_pts, packets = stamp_order.check_order(packets, codec)
        self._restamps = not (self.has_pts or camera) and losses.frames_per_packet(codec) == 1
        self._marked = packets if camera else mark_seams(packets, codec, self.tick, self.on_damage)
        self._start_part()

    def _start_part(self) -> None:
        self._kept: deque[av.Packet[Any]] = deque(maxlen=_MAX_KEPT if self.source.camera else None)
        self._stamps = stamp_order.Stamps(self.stream, self._container.format.name) if self._restamps else None
        self._keeping, self._at_seam, self._stored = True, False, 0

    def _skip_if_garbled(self, picture: Picture) -> None:
        if picture.timestamp in self._garbled:
            self._garbled.remove(picture.timestamp)
            if picture.fill:
                picture.fill = None
                self.on_damage()

    def _log_closed_gap(self, picture: Picture) -> None:
        if not self.source.camera and (seconds := self.timeline.closed_gap(picture.timestamp)):
            log.info("%s: its timestamps jump ahead by %.0f s, which pts leaves out", self.source.name, seconds)

    def _next_part(self) -> bool:
        if self._at_seam:
            self._start_part()
            return True
        if self._reader.remainder and (unread := self._reader.remainder.unread()):
            log.warning("%s: %s. If recordings were joined, analyse them apart", self.source.name, unread)
            self.on_damage()
        while self._demuxer.parts and self._demuxer.parts.advance():
            self._container.close()
            try:
                self._begin(open_container(self._demuxer))
            except SourceError as error:
                log.warning("%s, in a part that was joined to it", error)
                self.on_damage()
            else:
                self.timeline.interval = self.interval
                return True
        return False

    def _read(self) -> "av.Packet[Any] | None":
        reader = self._reader
        if (packet := reader.read()) is None:
            return None
        if self._missing and self._missing.garbles(packet) and (shown_at := self.seconds(packet.pts)) is not None:
            self._garbled.append(shown_at)
        if self.source.camera and isinstance(self.timeline, CameraTimeline):
            self.timeline.note_packet(decoding_time(packet, self.tick), reader.arrival, reader.waited)
        return packet
