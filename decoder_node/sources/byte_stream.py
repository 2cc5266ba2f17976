"""Wraps data that cannot seek, such as a pipe or a response, as a file for FFmpeg."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Literal

from decoder_node import watchdog
from decoder_node.errors import SourceError

CHUNK_BYTES = 1 << 16
_MAX_MP4_HEAD_BYTES = 1 << 20


class ByteStream:
    """An error from `chunks` is raised once, and then the stream has ended: PyAV would print a second one.

    FFmpeg takes the suffix of `name` as a hint of the format.
    """

    def __init__(self, chunks: Iterator[bytes], name: str = "") -> None:
        self.name, self._chunks, self._buffer = name, chunks, bytearray()

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end. They stay to be read."""
        while len(self._buffer) < size and (chunk := next(self._chunks, b"")):
            self._buffer += chunk
        return bytes(self._buffer[:size])

    def read(self, size: int = CHUNK_BYTES, /) -> bytes:
        """Waits only for the first byte."""
        self.peek(1)
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def close(self) -> None:
        self._chunks, self._buffer = iter(()), bytearray()


def mp4_layout(stream: ByteStream) -> Literal["fragmented", "index last", "other"]:
    """Looks at the first boxes. Whatever is no MP4 or MOV counts as `other`."""
    start = 0
    while start < _MAX_MP4_HEAD_BYTES:
        header = stream.peek(start + 8)[start:]
        size, kind = int.from_bytes(header[:4]), header[4:]
        if kind == b"mdat":
            return "index last"
        if kind == b"moov" and b"mvex" in stream.peek(start + min(size, _MAX_MP4_HEAD_BYTES)):
            return "fragmented"
        if kind not in (b"ftyp", b"free", b"skip", b"wide", b"uuid") or size < 8:
            break
        start += size
    return "other"


def playable(stream: ByteStream, name: str, stack: ExitStack) -> ByteStream | IO[bytes]:
    """An MP4 whose index comes last cannot be played as it arrives, so it goes to a temporary file first."""
    if mp4_layout(stream) != "index last":
        return stream
    import tempfile  # most decoders never need it

    try:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while chunk := stream.read():
            file.write(chunk)
            watchdog.progress.set()
        file.seek(0)
    except OSError as error:
        raise SourceError(
            f"{name}: its index comes last, and a temporary copy failed ({error.strerror}): set TMPDIR"
        ) from None
    return file
