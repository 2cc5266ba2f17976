"""Accounts for what a recording holds besides the frames that FFmpeg gave: mostly another one, joined to it."""

import re
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from decoder_node.errors import SourceError
from decoder_node.sources.demuxer import Demuxer

_HEADERLESS = ("mpeg", "mpegts", "hls", "flv")  # a stream may start anywhere in these
_SHORTEST_RUN, _LONGEST_RUN = 4, 250  # of packets in a row that streams side by side may have
_LISTED_VIDEO = re.compile(r"^ *Stream #0:(\d+)\S*: Video", re.MULTILINE)
_NO_LARGE_INDEX = ("flv", "asf", "mpeg")
_TRAILER_BYTES = 16 << 10
_DOUBTFUL_BYTES = 1 << 20  # a demuxer may take the start of another file for more packets


class Remainder:
    """Follows the packets of all streams. `ours` is the one that is analysed."""

    def __init__(self, demuxer: Demuxer, container: InputContainer, ours: VideoStream) -> None:
        self._demuxer, self._container, self._ours = demuxer, container, ours
        self._read_to = self._sure_to = 0
        self._others = self._run = self._longest_run = 0

    def note(self, packet: "av.Packet[Any]") -> None:
        end, ours = (packet.pos or 0) + packet.size, packet.stream is self._ours
        self._read_to = max(self._read_to, end)
        self._sure_to = max(self._sure_to, end if ours and packet.is_keyframe else end - _DOUBTFUL_BYTES)
        self._demuxer.forget(self._sure_to)
        if ours:
            self._run = 0
        elif packet.stream.type == "video":
            self._others, self._run = self._others + 1, self._run + 1
            self._longest_run = max(self._longest_run, self._run)

    def unread(self) -> str | None:
        """Ask at the end. Says what may have been missed. A whole file that was missed is a `SourceError`."""
        name, form = self._demuxer.source.name, self._container.format.name
        if not self._sure_to:
            return None
        appended_at, size = self._demuxer.end(self._sure_to, form)
        if appended_at is not None and appended_at >= self._sure_to:  # FFmpeg reads on through two AVI files
            raise SourceError(
                f"{name}: a second file is appended to it at byte {appended_at}, and was not read. "
                "Analyse the files apart, or join them with FFmpeg's concat demuxer"
            )
        if form in _HEADERLESS and self._has_other_video():
            return "a stretch of it is another video stream, which was not read"
        if form in _NO_LARGE_INDEX and (rest := size - self._read_to) > max(size / 10, _TRAILER_BYTES):
            return f"its last {rest / size:.0%} was not read"
        return None

    def _has_other_video(self) -> bool:
        """Before or after ours, and not beside it."""
        alone = self._longest_run >= max(_SHORTEST_RUN, min(self._others / 4, _LONGEST_RUN))
        return alone or any(int(index) >= len(self._container.streams) for index in self._listed_videos())

    def _listed_videos(self) -> list[str]:
        """PyAV hides a stream that starts after the opening. Only FFmpeg's description has it, which is a log."""
        level = av.logging.get_level()
        av.logging.set_level(av.logging.INFO)
        try:
            return _LISTED_VIDEO.findall(self._container.dumps_format())  # type: ignore[attr-defined]
        finally:
            av.logging.set_level(level)
