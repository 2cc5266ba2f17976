"""Finds the pictures in an MJPEG stream by their own structure, since servers get boundaries and lengths wrong."""

import re

PICTURE_START = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n\x1a\n|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
MAX_PICTURE_BYTES = 64 << 20

_SOUND = rb"(?i:content-type: ?audio/)"  # its bytes often look like the start of a JPEG
_START, _LONGEST_START = re.compile(PICTURE_START.pattern + b"|" + _SOUND, re.DOTALL), 20
_NEXT_PART = re.compile(rb"\n--|content-type:", re.IGNORECASE)
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")  # not a restart marker, nor an 0xFF of the picture's data
_START_OF_IMAGE, _END_OF_IMAGE, _START_OF_SCAN = 0xD8, 0xD9, 0xDA
_PNG_END = b"IEND\xaeB`\x82"


class Splitter:
    """Gives each picture as soon as its last byte has come. What lies between pictures is dropped."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._checked = 0  # how much of the buffer is known to belong to the picture at its start
        self._has_scan = False

    @property
    def pending(self) -> int:
        return len(self._buffer)

    def feed(self, chunk: bytes) -> list[bytes]:
        self._buffer += chunk
        pictures = []
        while (self._checked or self._find_start()) and (end := self._find_end()):
            if PICTURE_START.match(self._buffer):
                pictures.append(bytes(self._buffer[:end]))
            del self._buffer[:end]
            self._checked, self._has_scan = 0, False
        return pictures

    def finish(self) -> list[bytes]:
        """At the end of the body: a last JPEG that lacks its end marker."""
        return [bytes(self._buffer)] if self._has_scan else []

    def _find_start(self) -> bool:
        match = _START.search(self._buffer)
        del self._buffer[: match.start() if match else -_LONGEST_START]
        self._checked = 2 if match else 0
        return bool(match)

    def _find_end(self) -> int | None:
        buffer = self._buffer
        if buffer.startswith(b"\xff"):
            return self._find_end_of_jpeg()
        if buffer.startswith((b"c", b"C")):
            return match.start() if (match := _NEXT_PART.search(buffer, 2)) else None
        if buffer.startswith(b"\x89"):
            found, self._checked = buffer.find(_PNG_END, self._checked), max(2, len(buffer) - len(_PNG_END))
            return found + len(_PNG_END) if found > 0 else None
        riff = buffer.startswith(b"RIFF")
        size = int.from_bytes(buffer[4:8], "little") + 8 if riff else int.from_bytes(buffer[2:6], "little")
        return max(size, 2) if size <= len(buffer) else None

    def _find_end_of_jpeg(self) -> int | None:
        """Steps over the segments, which may hold a thumbnail. The next picture also ends one that was cut short."""
        buffer = self._buffer
        while match := _MARKER.search(buffer, self._checked):
            at, marker = match.start(), buffer[match.start() + 1]
            if marker in (_START_OF_IMAGE, _END_OF_IMAGE):
                return at if marker == _START_OF_IMAGE else at + 2
            if at + 4 > len(buffer):
                self._checked = at
                return None
            self._has_scan |= marker == _START_OF_SCAN
            self._checked = at + 2 + int.from_bytes(buffer[at + 2 : at + 4])
        self._checked = max(self._checked, len(buffer) - 1)
        return None
