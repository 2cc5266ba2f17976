"""An open source: its video stream's packets, whichever back end decodes them."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import av
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from common.geometry import MAX_SIDE
from decoder_node.errors import SourceError, UnfitSource
from decoder_node.settings import DecoderSettings
from decoder_node.sources.demuxer import HLS_TIMEOUTS
from decoder_node.sources.opening import open_container, source_error
from decoder_node.sources.source import Source
from decoder_node.sources.timing import RateLimit, Timeline

_DEFAULT_RATE, _MAX_RATE = 25, 480
_FRAME_TIMEOUTS = 3  # time-outs, since a camera's key frames may be ten seconds apart
_MAX_READ_ERRORS = 100
_TS_PACKET_BYTES = (188, 192, 204)
_DECLARE_DURATION = ("mov", "matroska", "avi", "flv")  # other formats only have FFmpeg's guess


class Video:
    """Keeps the packets that it has read until `commit`, so that a second back end can start over."""

    def __init__(self, source: Source, settings: DecoderSettings, on_damage: Callable[[], None]) -> None:
        self.source, self.on_damage, self._timeout = source, on_damage, settings.source_timeout
        self.settings = settings
        with ExitStack() as stack:
            self._container = open_container(source, settings, stack)
            self.stream = self._choose_stream()
            form = self._container.format.name
            self._close = stack.pop_all().close
        rate = self.stream.guessed_rate
        self.interval = 1 / (float(rate) if rate and rate <= _MAX_RATE else _DEFAULT_RATE)
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        self.comes_in_bursts = form == "hls"
        self.has_pts = not (form == "avi" and self.stream.codec_context.has_b_frames)  # AVI has only dts
        self.timeline = Timeline(self.interval, source.camera)
        self.rate = RateLimit(settings.fps)
        self._index, self._tick = self.stream.index, float(self.stream.time_base or 0)
        self._frame_timeout = self._timeout * (HLS_TIMEOUTS if self.comes_in_bursts else _FRAME_TIMEOUTS)
        self._unread = self._container.demux()
        self._kept: list[av.Packet[Any]] = []
        self._keeping, self._reached, self._decoded_at = True, 0.0, time.monotonic()

    def packets(self) -> Iterator["av.Packet[Any]"]:
        kept = self._kept
        if not self._keeping:
            self._kept = []
        yield from list(kept)
        while (packet := self._read()) is not None:
            if self._keeping:
                self._kept.append(packet)
            yield packet

    def seconds(self, pts: int | None) -> float | None:
        return None if pts is None or not self.has_pts else pts * self._tick

    def may_want(self, pts: int) -> bool:
        """Whether `--fps` is likely to want a frame that is still to come."""
        in_order = not self.stream.codec_context.has_b_frames  # then it is the very next, and nothing need be guessed
        return self.rate.will_admit(self.timeline.predict(pts * self._tick), math.inf if in_order else self.interval)

    def commit(self) -> None:
        self._keeping = False

    def note_frame(self, width: int, height: int) -> None:
        """Every back end calls this for each frame that it decodes."""
        self._check_size(width, height)
        self._decoded_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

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
        for stream in self._container.streams if self.source.kind != "video" else ():
            if stream is not chosen:  # not fetched, and no sign of life
                stream.discard = Discard.all
        return chosen

    def _check_size(self, width: int, height: int) -> None:
        if width > MAX_SIDE or height > MAX_SIDE:
            raise UnfitSource(f"{self.source.name}: {width}×{height} is beyond the limit of {MAX_SIDE}×{MAX_SIDE}")

    def _read(self) -> "av.Packet[Any] | None":
        if self.source.camera and time.monotonic() - self._decoded_at > self._frame_timeout:
            raise SourceError(
                f"{self.source.name}: data comes, but no frame could be decoded for {self._frame_timeout:g} s"
            )
        for _ in range(_MAX_READ_ERRORS):
            began = time.monotonic()
            try:
                return self._next_packet()
            except (av.FFmpegError, OSError) as error:
                failure = source_error(error, self.source, self._timeout, began)
                if self.source.camera or not isinstance(error, av.error.InvalidDataError):
                    break
            self.on_damage()
            self._unread = self._container.demux()  # a file may well be whole again after a bad stretch
        else:
            return None
        raise failure

    def _next_packet(self) -> "av.Packet[Any] | None":
        for packet in self._unread:
            ours = packet.stream_index == self._index
            if (pts := packet.pts) is not None:
                tick = self._tick if ours else float(packet.time_base)
                self._reached = max(self._reached, (pts + (packet.duration or 0)) * tick)
            if ours and packet.size:
                return packet
        if self._reached and self.source.kind == "video" and self._was_cut_short():
            self.on_damage()
        self._reached = 0.0  # so that it is counted once
        return None

    def _was_cut_short(self) -> bool:
        """Demuxers take an early end for the end."""
        form = self._container.format.name
        if form == "mpegts":
            length = self._container.size or 0
            return length > 0 and all(length % size for size in _TS_PACKET_BYTES)
        declared = (self._container.duration or 0) / av.time_base if form.startswith(_DECLARE_DURATION) else 0
        return declared - self._reached > 2 * self.interval + 0.1
