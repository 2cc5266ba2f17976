"""An open source: its video stream's packets, whichever back end decodes them."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import av
from av.video.stream import VideoStream

from decoder_node.source import Source, SourceError

_TIMEOUT_SECONDS = 5.0
_DEFAULT_RATE = 25
# PyAV 18 refuses a file with a title that is not UTF-8, unless told not to. 19 has no such option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


class Video:
    """Keeps the packets that it has read until `commit`, so that a second back end can start over."""

    def __init__(self, source: Source, on_damage: Callable[[], None]) -> None:
        self.source, self.on_damage = source, on_damage
        try:
            timeout = _TIMEOUT_SECONDS if source.camera else None
            self._container = av.open(source.location, timeout=timeout, **_ANY_METADATA)
        except av.FFmpegError as error:
            raise SourceError(f"{source.name}: {error.strerror}") from None
        if not self._container.streams.video:
            self._container.close()
            raise SourceError(f"{source.name}: it has no video")
        self.stream: VideoStream = self._container.streams.video[0]
        self.interval = float(1 / (self.stream.guessed_rate or _DEFAULT_RATE))
        self.pixel_aspect = float(self.stream.sample_aspect_ratio or 1)
        self._unread = self._container.demux(self.stream)
        self._kept: list[av.Packet[Any]] = []
        self._keeping = True

    def packets(self) -> Iterator["av.Packet[Any]"]:
        kept = self._kept
        if not self._keeping:
            self._kept = []
        yield from list(kept)
        while (packet := self._read()) is not None:
            if self._keeping:
                self._kept.append(packet)
            yield packet

    def commit(self) -> None:
        self._keeping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def _read(self) -> "av.Packet[Any] | None":
        try:
            return next((packet for packet in self._unread if packet.size), None)
        except av.FFmpegError as error:
            raise SourceError(f"{self.source.name}: {error.strerror}") from None
