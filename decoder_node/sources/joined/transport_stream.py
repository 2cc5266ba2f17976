"""Splits MPEG-TS recordings that were joined, wherever the video gets another PID or codec.

PyAV drops the packets of a stream that starts later in a file, and keeps the first codec. So each part is opened anew.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain

from decoder_node.sources.byte_stream import CHUNK_BYTES
from decoder_node.sources.file_types import VIDEO_MAGIC

_PACKET_BYTES = (188, 192, 204)
HEAD_BYTES = 1 << 14
_M2TS_PREFIX_BYTES = 4
_MARGIN = 1024  # enough for the way back from a PMT to its PAT
_TABLE = re.compile(rb"\0[\0\2]\xb0")  # the pointer field, and the start of a PAT or a PMT
_PAT_PACKET = b"\x47\x40\0"
_TABLE_PACKET = re.compile(rb"G@(\0.\0\0\xb0|\x11.\0B\xf0)", re.DOTALL)  # a PAT or an SDT
_VIDEO_TYPES = {0x01, 0x02, 0x10, 0x1B, 0x21, 0x24, 0x33, 0x42, 0xD1, 0xEA}
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def header_length(head: bytes) -> int | None:
    """How many bytes come before a recording's first whole packet. None if it is no MPEG-TS.

    It may start in mid-packet, or with a recorder's own header, after which it must start with a table.
    """
    if VIDEO_MAGIC.match(head):  # in uncompressed video, a sync byte is just dark grey
        return None
    tables = (match.start() for match in _TABLE_PACKET.finditer(head))
    for at in chain(range(max(_PACKET_BYTES)), tables):
        if any(head[at::size].startswith(b"\x47" * 5) for size in _PACKET_BYTES):
            return at if at > _M2TS_PREFIX_BYTES else 0
    return None


class Parts:
    """A file for FFmpeg that ends where the current part does. It reads its source once, from start to end.

    `start` is the current part's place in the recording.
    """

    def __init__(self, read: Callable[[int], bytes], header_bytes: int = 0) -> None:
        self.start = self._header_bytes = header_bytes
        self._chunks, self._unread = _chunks(read), memoryview(b"")
        self._at_join = False
        self._length = 0

    def read(self, size: int) -> bytes:
        while not (self._unread or self._at_join):
            if (chunk := next(self._chunks, None)) is None:
                break
            self._unread, self._at_join = memoryview(chunk[0]), chunk[1]
        data, self._unread = bytes(self._unread[:size]), self._unread[size:]
        self._length += len(data)
        return data

    def advance(self) -> bool:
        """Go to the next part, if there is one."""
        while self.read(CHUNK_BYTES):
            pass
        more, self._at_join = self._at_join, False
        self.start = self._header_bytes + self._length
        return more

    @property
    def ends_in_mid_packet(self) -> bool:
        return not self._at_join and all(self._length % size for size in _PACKET_BYTES)


def _chunks(read: Callable[[int], bytes]) -> Iterator[tuple[bytes, bool]]:
    """The data in pieces, and whether a new part starts after each."""
    data, scanned, programs, ended = b"", 0, _Programs(), False
    while not ended:
        data += (more := read(CHUNK_BYTES))
        ended = not more
        sent, end = 0, len(data) if ended else max(scanned, len(data) - _PACKET_BYTES[0])
        for table in _TABLE.finditer(data, scanned, end + 2):
            at = table.start()
            if programs.changes_video(data[at + 1 : at + _PACKET_BYTES[0]]):
                pat = data.rfind(_PAT_PACKET, max(sent, at - _MARGIN), at)
                join = pat if pat >= 0 else max(sent, data.rfind(b"\x47", sent, at))
                yield data[sent:join], True
                sent = join
        pat = data.rfind(_PAT_PACKET, max(sent, end - _MARGIN), end + 2)
        kept = end if ended or pat < 0 else pat
        yield data[sent:kept], False
        data, scanned = data[kept:], end - kept


class _Programs:
    """Follows the tables that list the programs (PAT), and each one's streams (PMT)."""

    def __init__(self) -> None:
        self._last: dict[int, bytes] = {}  # of each table, since they are repeated many times a second
        self._listed: set[bytes] = set()
        self._videos: dict[bytes, set[bytes]] = {}

    def changes_video(self, data: bytes) -> bool:
        section = data[: 3 + int.from_bytes(data[2:3])]
        if section == self._last.get(section[0]):
            return False
        self._last[section[0]] = section
        if len(section) < 16 or zlib.crc32(section.translate(_REVERSED_BITS)) != 0xFFFFFFFF:  # MPEG's CRC is mirrored
            return False
        body = section[8:-4]
        if section[0] == 0:
            self._listed = {body[at : at + 2] for at in range(0, len(body), 4)}
            return False
        program, videos = section[3:5], set(_video_streams(body))
        if not videos:
            return False
        listed = self._listed or set(self._videos)  # a capture may start with PMTs, before its first PAT
        replaced = [self._videos.pop(old) for old in list(self._videos) if old == program or old not in listed]
        self._videos[program] = videos
        return bool(replaced) and videos not in replaced


def _video_streams(pmt: bytes) -> Iterator[bytes]:
    """The type and PID of each."""
    at = 4 + (int.from_bytes(pmt[2:4]) & 0xFFF)
    while at + 5 <= len(pmt):
        if pmt[at] in _VIDEO_TYPES:
            yield pmt[at : at + 3]
        at += 5 + (int.from_bytes(pmt[at + 3 : at + 5]) & 0xFFF)
