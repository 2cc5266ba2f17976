"""Finds what FFmpeg has left unread in a recording. Mostly that is a second recording, joined to the first."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from decoder_node.errors import SourceError
from decoder_node.sources.joined.appended import RAW_VIDEO, ScannedFile, Start
from decoder_node.sources.joined.other_video import OtherVideo
from decoder_node.sources.source import Source

_PLAYLISTS = ("hls", "concat", "dash")
_BOXED = ("mov", "avi")  # their boxes tell their end
_EXACT_END = (*_BOXED, "matroska", "flv")  # in others, the last packet's own bytes may seem to follow it
_KNOWN_INDEX = (*_EXACT_END, "asf", "mpeg")
_REPEATED = ("mpeg", "mpegts")  # their starts come all through a file
_INDEX_BYTES = 32  # for each key frame
_TRAILER_BYTES = 16 << 10
_GAP_BYTES = 512  # less than any video file
_DOUBTFUL_BYTES = 1 << 20  # a demuxer may take the start of another file for more packets


class Remainder:
    """Follows the packets of all streams, and searches the bytes between and after them.

    Args:
        ours: The stream that is analysed.
        scanned: The file, if FFmpeg reads it through us. Otherwise it is opened again here, and `stack` closes it.
        offset: Where the container starts in the recording.
    """

    def __init__(
        self,
        source: Source,
        container: InputContainer,
        ours: VideoStream,
        scanned: ScannedFile | None,
        offset: int,
        stack: ExitStack,
    ) -> None:
        self._name, self._offset, self._ours, self._others = source.name, offset, ours, OtherVideo(container, ours)
        self._form, self._file = container.format.name.partition(",")[0], scanned
        self._shares_file = scanned is not None
        if self._form in _PLAYLISTS:
            self._file = None
        elif not self._file and os.path.isfile(path := source.locations[0]):
            self._file = ScannedFile(stack.enter_context(open(path, "rb")))  # noqa: SIM115
        self._ends: dict[int, int] = {}  # of each stream's last packet
        self._read_to = self._sure_to = self._key_frames = 0
        self._skipped: Start | None = None
        self._has_raw_video = False

    def note(self, packet: "av.Packet[Any]") -> None:
        self._others.note(packet)
        if not self._file:
            return
        at = self._ends.get(packet.stream_index, 0) if packet.pos is None else packet.pos
        if self._read_to and at - self._read_to > _GAP_BYTES and not (self._skipped or self._form in _BOXED):
            search = self._file.starts_between if self._shares_file else self._file.starts_from
            others = (start for start in search(self._read_to, at) if start.form != self._form)
            self._skipped = self._first_missed(others, self._read_to)
        end = self._ends[packet.stream_index] = at + packet.size
        is_key = packet.stream is self._ours and packet.is_keyframe
        self._key_frames += is_key
        self._read_to = max(self._read_to, end)
        self._sure_to = max(self._sure_to, end if is_key else end - _DOUBTFUL_BYTES)
        self._file.forget(self._sure_to)
        self._file.expect(packet.size)

    def unread(self) -> str | None:
        """After the last packet: a warning about what was not read, or None. A whole missed file is a `SourceError`."""
        share = self._unread_share(self._file) if self._file and self._read_to else 0.0
        if self._others.was_missed():
            return "a stretch of it is another video stream, which was not read"
        if self._has_raw_video:
            return "raw video was joined to it, and was not read"
        return f"its last {share:.0%} was not read" if share else None

    def _unread_share(self, file: ScannedFile) -> float:
        """The share of the file after the last packet, without padding. 0 if an index or a trailer explains it."""
        starts, boxed_to = file.walk_boxes() if self._form in _BOXED else ([], 0)
        end = max(self._read_to, boxed_to)
        after = file.starts_from(max(self._sure_to, boxed_to))
        if missed := self._skipped or self._first_missed(chain(starts, after), end):
            at = missed.at + self._offset
            raise SourceError(
                f"{self._name}: a second file is appended to it at byte {at}, and was not read. "
                "Analyse the files apart, or join them with FFmpeg's concat demuxer"
            )
        rest, index = file.filled_to - end, 0 if boxed_to else self._key_frames * _INDEX_BYTES
        is_large = self._form in _KNOWN_INDEX and rest - index > max(file.filled_to / 10, _TRAILER_BYTES)
        return rest / file.filled_to if is_large else 0.0

    def _first_missed(self, starts: Iterable[Start], end: int) -> Start | None:
        """FFmpeg may read on into a file of the same format. Raw video may be just a preview in a camera's trailer."""
        for start in starts:
            if start.form == RAW_VIDEO:
                self._has_raw_video |= self._form in _EXACT_END and start.at >= end
            elif start.form != self._form or (start.at >= self._sure_to and start.form not in _REPEATED):
                return start
        return None
