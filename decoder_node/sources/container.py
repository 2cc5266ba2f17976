"""An open source: its video stream's packets, whichever back end decodes them."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import dropwhile
from typing import Any, Self, cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from common.geometry import MAX_SIDE
from decoder_node.errors import NoKeyFrame, NoPicture, SourceError, UnfitSource
from decoder_node.picture.picture import Packets, Picture
from decoder_node.settings import DecoderSettings
from decoder_node.sources.demuxer import HLS_TIMEOUTS, Demuxer
from decoder_node.sources.opening import open_container, source_error
from decoder_node.sources.packets import losses, stamp_order
from decoder_node.sources.packets.frame_deadline import FrameDeadline
from decoder_node.sources.packets.nal_units import NalUnits
from decoder_node.sources.packets.read_ahead import ReadAhead
from decoder_node.sources.packets.remainder import Remainder
from decoder_node.sources.packets.seams import mark_seams
from decoder_node.sources.source import Source
from decoder_node.sources.timing import CameraTimeline, RateLimit, Timeline

log = logging.getLogger(__name__)

_DEFAULT_RATE, _MAX_RATE = 25, 480
_FRAME_TIMEOUTS = 3
_MAX_READ_ERRORS = 100
_MAX_KEPT = 250  # of a camera's packets, which may go on for minutes before the first picture
_MAX_GARBLED = 1000
_TIMING_FLAGS = cast(int, (Flags.no_timestamps | Flags.ts_discont).value)


class Video:
    """Keeps the packets that it has read until `commit`, so that a second back end can start over.

    `on_wait` is called for each packet of a camera that lacks only a key frame, with the seconds that it has waited.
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
        """For a GPU, which might show the frames before FFmpeg's first one, although their references are missing."""
        if self._kept and not any(map(self.is_key_frame, self._kept)):
            raise NoKeyFrame
        packets = dropwhile(lambda packet: not self.is_key_frame(packet), packets)
        if (key := next(packets, None)) is not None:
            yield key
            skipped = key.pts == first_pts  # otherwise FFmpeg shows the leading frames
            yield from dropwhile(lambda packet: skipped and is_leading(packet, key), packets)

    def is_key_frame(self, packet: "av.Packet[Any]") -> bool:
        return packet.is_keyframe and (self.units is None or self.units.is_intra(bytes(packet)))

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
        self._keeping = False

    def note_frame(self, width: int, height: int) -> None:
        """Every back end calls this for each frame that it decodes."""
        self._check_size(width, height)
        if self._deadline:
            self._deadline.note_frame()

    def note_failure(self) -> None:
        """For a packet that the codec has refused."""
        self.on_damage()
        if self._stamps:
            self._stamps.drop_last()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._demuxer.stack.close()

    def _begin(self, container: InputContainer) -> None:
        camera, self._container = self.source.camera, container
        self.stream = self._choose_stream()
        rate, codec = self.stream.guessed_rate, self.stream.codec_context
        self.interval = 1 / (float(rate) if rate and rate <= _MAX_RATE else _DEFAULT_RATE)
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        self.comes_in_bursts = container.format.name == "hls"
        self.has_pts = not (codec.has_b_frames and container.format.name in stamp_order.FORMATS)
        self.units = NalUnits.of(codec)
        self._index, self.tick = self.stream.index, float(self.stream.time_base or 0)
        timeout = self.settings.source_timeout * (HLS_TIMEOUTS if self.comes_in_bursts else _FRAME_TIMEOUTS)
        self._deadline = FrameDeadline(timeout, self.units, self.settings.key_frames_only) if camera else None
        self._missing = None if self.comes_in_bursts else losses.MissingData(camera, self.on_damage)
        self._garbled: deque[float | None] = deque(maxlen=_MAX_GARBLED)
        self._remainder = None if camera else Remainder(self._demuxer, container, self.stream)
        self._unread, self._reached = _demux(container), 0.0
        self._ahead: ReadAhead | None = None
        if self.settings.doze and camera and not (self.comes_in_bursts or codec.codec.intra_only):
            self._ahead = self._demuxer.stack.enter_context(ReadAhead(self._unread))
            self._unread = self._ahead.packets()
        packets: Iterator[av.Packet[Any]] = iter(self._read, None)
        if codec.has_b_frames and self.has_pts and not camera:
            self.has_pts, packets = stamp_order.try_stamps(packets, codec)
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
        if self._remainder and (unread := self._remainder.unread()):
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

    def _choose_stream(self) -> VideoStream:
        """The largest, so never a thumbnail; and never cover art."""
        streams = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        if not streams:
            raise SourceError(
                f"{self.source.name}: it has {'only audio, and ' * bool(self._container.streams.audio)}no video"
            )
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise SourceError(f"{self.source.name}: FFmpeg has no decoder for its video")
        chosen = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        self._check_size(chosen.codec_context.width, chosen.codec_context.height)
        is_hls = self._container.format.name == "hls"
        for stream in self._container.streams:
            apart = _variant(stream) != _variant(chosen) or (is_hls and stream.type != "video")
            if stream is not chosen and (self.source.camera or apart):
                stream.discard = Discard.all  # not fetched, and no sign of life
        return chosen

    def _check_size(self, width: int, height: int) -> None:
        if width > MAX_SIDE or height > MAX_SIDE:
            raise UnfitSource(f"{self.source.name}: {width}×{height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")

    def _read(self) -> "av.Packet[Any] | None":
        if self._deadline:
            if failure := self._deadline.failure:
                raise SourceError(f"{self.source.name}: {failure}")
            if waited := self._deadline.key_frame_wait:
                self._on_wait(waited)
        for _ in range(_MAX_READ_ERRORS):
            began = time.monotonic()
            try:
                return self._next_packet(began)
            except (av.FFmpegError, OSError) as error:
                began = self._ahead.began if self._ahead else began
                failed = source_error(error, self.source, self.settings.source_timeout, began)
                if self.source.camera or not isinstance(error, av.error.InvalidDataError):
                    break
            self.on_damage()
            self._unread = _demux(self._container)  # a file may well be whole again after a bad stretch
        else:
            return None
        raise failed

    def _next_packet(self, began: float) -> "av.Packet[Any] | None":
        for packet in self._unread:
            ours = packet.stream_index == self._index
            if (pts := packet.pts) is not None:
                tick = self.tick if ours else float(packet.time_base)
                self._reached = max(self._reached, (pts + (packet.duration or 0)) * tick)
            if self._remainder:
                self._remainder.note(packet)
            if ours:
                self._note_packet(packet, began)
                return packet
        if self._reached and not self.source.camera and self._was_cut_short():
            self.on_damage()
        self._reached = 0.0  # so that it is counted once
        return None

    def _note_packet(self, packet: "av.Packet[Any]", began: float) -> None:
        if self._missing and self._missing.garbles(packet) and (shown_at := self.seconds(packet.pts)) is not None:
            self._garbled.append(shown_at)
        if self._deadline:
            self._deadline.note_packet(packet, self.is_key_frame(packet))
        if self.source.camera and isinstance(self.timeline, CameraTimeline):
            stamp = packet.pts if packet.dts is None else packet.dts
            began, now = (self._ahead.began, self._ahead.arrival) if self._ahead else (began, time.monotonic())
            self.timeline.note_packet(None if stamp is None else stamp * self.tick, now, now - began)

    def _was_cut_short(self) -> bool:
        if self._demuxer.parts:
            return self._demuxer.parts.ends_in_mid_packet
        return losses.ends_early(self._container, self._reached, self.interval)


def _demux(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    with suppress(IndexError):  # PyAV's, at the very end, if a stream has started after the opening
        yield from (packet for packet in container.demux() if packet.size)


def _variant(stream: Stream) -> str | None:
    """Tells an HLS stream's variants apart."""
    return stream.metadata.get("variant_bitrate")


def is_leading(packet: "av.Packet[Any]", key: "av.Packet[Any]") -> bool:
    """Whether a frame that is stored after a key frame is shown before it, as in an open GOP."""
    return key.pts is not None and packet.pts is not None and packet.pts < key.pts
