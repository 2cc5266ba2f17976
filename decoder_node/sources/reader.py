"""Reads the video packets of one open container, and reports what goes wrong in reading."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from common.geometry import MAX_SIDE
from decoder_node.errors import SourceError, UnfitSource
from decoder_node.sources.demuxer import HLS_TIMEOUTS, Demuxer
from decoder_node.sources.joined.remainder import Remainder
from decoder_node.sources.opening import source_error
from decoder_node.sources.packets import losses
from decoder_node.sources.packets.frame_deadline import FrameDeadline
from decoder_node.sources.packets.nal_units import NalUnits
from decoder_node.sources.packets.read_ahead import ReadAhead

_DEFAULT_RATE, _MAX_RATE = 25, 480
_FRAME_TIMEOUTS = 3
_MAX_READ_ERRORS = 100


class PacketReader:
    """Chooses the container's video stream, and reads it. The callbacks are those of `Video`.

    Attributes:
        tick: The stream's time base, in seconds.
        interval: The nominal time between two frames.
        remainder: For a recording, what finds the video that was not read.
        arrival, waited: For a camera, when its last packet came, and how long that read took.
    """

    def __init__(
        self,
        demuxer: Demuxer,
        container: InputContainer,
        on_damage: Callable[[], None],
        on_wait: Callable[[float], None],
    ) -> None:
        self._demuxer, self._container, self._on_damage, self._on_wait = demuxer, container, on_damage, on_wait
        self._source, settings, camera = demuxer.source, demuxer.settings, demuxer.source.camera
        self.is_hls = container.format.name == "hls"
        self.stream = self._choose_stream()
        rate, codec = self.stream.guessed_rate, self.stream.codec_context
        self.interval = 1 / (float(rate) if rate and rate <= _MAX_RATE else _DEFAULT_RATE)
        self.units = NalUnits.of(codec)
        self._index, self.tick = self.stream.index, float(self.stream.time_base or 0)
        timeout = settings.source_timeout * (HLS_TIMEOUTS if self.is_hls else _FRAME_TIMEOUTS)
        self._deadline = FrameDeadline(timeout, self.units, settings.key_frames_only) if camera else None
        self.remainder = None if camera else self._new_remainder()
        self.arrival = self.waited = self._reached = 0.0
        self._unread = _demux(container)
        self._ahead: ReadAhead | None = None
        if settings.doze and camera and not (self.is_hls or codec.codec.intra_only):
            self._ahead = demuxer.stack.enter_context(ReadAhead(self._unread))
            self._unread = self._ahead.packets()

    def read(self) -> "av.Packet[Any] | None":
        """The next video packet, or None at the end."""
        if self._deadline:
            if failure := self._deadline.failure:
                raise SourceError(f"{self._source.name}: {failure}")
            if waited := self._deadline.key_frame_wait:
                self._on_wait(waited)
        for _ in range(_MAX_READ_ERRORS):
            began = time.monotonic()
            try:
                return self._next_packet(began)
            except (av.FFmpegError, OSError) as error:
                began = self._ahead.began if self._ahead else began
                failed = source_error(error, self._source, self._demuxer.settings.source_timeout, began)
                if self._source.camera or not isinstance(error, av.error.InvalidDataError):
                    break
            self._on_damage()
            self._unread = _demux(self._container)  # a file may well be whole again after a bad stretch
        else:
            return None
        raise failed

    def is_key_frame(self, packet: "av.Packet[Any]") -> bool:
        return packet.is_keyframe and (self.units is None or self.units.is_intra(bytes(packet)))

    def note_frame(self, width: int, height: int) -> None:
        """A frame has been decoded, so a camera's deadline starts again."""
        self._check_size(width, height)
        if self._deadline:
            self._deadline.note_frame()

    def _choose_stream(self) -> VideoStream:
        """Takes the largest, so never a thumbnail; and never cover art."""
        name, every = self._source.name, self._container.streams
        if not (streams := [stream for stream in every.video if not stream.disposition & Disposition.attached_pic]):
            raise SourceError(f"{name}: it has {'only audio, and ' * bool(every.audio)}no video")
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise SourceError(f"{name}: FFmpeg has no decoder for its video")
        chosen = max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
        self._check_size(chosen.codec_context.width, chosen.codec_context.height)
        for stream in every:
            fetched_apart = _variant(stream) != _variant(chosen) or (self.is_hls and stream.type != "video")
            if stream is not chosen and (self._source.camera or fetched_apart):
                stream.discard = Discard.all  # so it is not fetched, and does not count as a sign of life
        return chosen

    def _check_size(self, width: int, height: int) -> None:
        if width > MAX_SIDE or height > MAX_SIDE:
            raise UnfitSource(f"{self._source.name}: {width}×{height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")

    def _new_remainder(self) -> Remainder:
        demuxer = self._demuxer
        offset = demuxer.parts.start if demuxer.parts else 0
        return Remainder(self._source, self._container, self.stream, demuxer.scanned, offset, demuxer.stack)

    def _next_packet(self, began: float) -> "av.Packet[Any] | None":
        for packet in self._unread:
            ours = packet.stream_index == self._index
            if (pts := packet.pts) is not None:
                tick = self.tick if ours else float(packet.time_base)
                self._reached = max(self._reached, (pts + (packet.duration or 0)) * tick)
            if self.remainder:
                self.remainder.note(packet)
            if not ours:
                continue
            if self._deadline:
                self._deadline.note_packet(packet, self.is_key_frame(packet))
                began, now = (self._ahead.began, self._ahead.arrival) if self._ahead else (began, time.monotonic())
                self.arrival, self.waited = now, now - began
            return packet
        if self._reached and not self._source.camera and self._was_cut_short():
            self._on_damage()
        self._reached = 0.0  # so that it is counted once
        return None

    def _was_cut_short(self) -> bool:
        if self._demuxer.parts:
            return self._demuxer.parts.ends_in_mid_packet
        return losses.ends_early(self._container, self._reached, self.interval)


def _demux(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    with suppress(IndexError):  # PyAV raises it at the very end, if a stream has started after the opening
        yield from (packet for packet in container.demux() if packet.size)


def _variant(stream: Stream) -> str | None:
    """Tells an HLS stream's variants apart."""
    return stream.metadata.get("variant_bitrate")
