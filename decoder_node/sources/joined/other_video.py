"""Finds a video stream that comes before or after the analysed one, as opposed to a second view of the same time."""

import re
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

_HEADERLESS = ("mpeg", "mpegts", "hls", "flv")  # a stream may start anywhere in these
_LISTED_VIDEO = re.compile(r"^ *Stream #0:(\d+)\S*: Video", re.MULTILINE)
_MIN_PACKETS = 4  # fewer are a thumbnail
_MIN_TURNS = 3
_SECOND_PACK = 2048 + 16  # of MPEG-PS, which may hold a small stream whole. A joined file's header would take longer.


@dataclass
class _Track:
    first_at: int
    packets: int = 0
    turns: int = 0
    follows_ours: bool = True


class OtherVideo:
    """A stream is simultaneous with `ours` if it is there at the opening, and they interleave or start together."""

    def __init__(self, container: InputContainer, ours: VideoStream) -> None:
        self._container, self._ours = container, ours.index
        self._tracks: dict[int, _Track] = {}

    def note(self, packet: "av.Packet[Any]") -> None:
        if packet.stream.type != "video":
            return
        track = self._tracks.setdefault(packet.stream_index, _Track(packet.pos or 0))
        track.packets += 1
        if packet.pos is None:  # a parser may have held it back
            return
        track.turns, track.follows_ours = track.turns + track.follows_ours, False
        if packet.stream_index == self._ours:
            for other in self._tracks.values():
                other.follows_ours = True

    def was_missed(self) -> bool:
        if self._container.format.name not in _HEADERLESS:
            return False
        ours = self._tracks.get(self._ours, _Track(0))
        return self._has_hidden_video() or any(
            track.packets >= _MIN_PACKETS
            and track.turns < _MIN_TURNS
            and max(track.first_at, ours.first_at) > _SECOND_PACK
            for track in self._tracks.values()
            if track is not ours
        )

    def _has_hidden_video(self) -> bool:
        """PyAV hides a stream that starts after the opening. Only FFmpeg's description has it, which is a log."""
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            listed = _LISTED_VIDEO.findall(self._container.dumps_format())  # type: ignore[attr-defined]
        finally:
            av.logging.set_level(level)
        return any(int(index) >= len(self._container.streams) for index in listed)
