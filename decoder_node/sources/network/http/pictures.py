"""Cameras that send whole pictures: as an MJPEG stream, or one for each request. FFmpeg gets a well-formed stream."""

import struct
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain

from decoder_node import watchdog
from decoder_node.errors import SourceError, WrongPassword
from decoder_node.sources.byte_stream import ByteStream
from decoder_node.sources.network.http.client import Client, Response
from decoder_node.sources.network.http.jpeg import as_jpeg
from decoder_node.sources.network.http.splitter import MAX_PICTURE_BYTES, Splitter

DEFAULT_POLL_RATE = 1.0
_PICTURE_TIMEOUTS = 3  # times --source-timeout, for a picture whose data keeps coming
_RETRY_SECONDS = 0.2
_TICKS_PER_SECOND = 1_000_000
_IVF_HEADER = struct.pack("<4sHH4sHHIIQ", b"DKIF", 0, 32, b"MJPG", 0, 0, _TICKS_PER_SECOND, 1, 0)


def open_pictures(
    client: Client, response: Response, body: ByteStream, multipart: bool, fps: float | None, stack: ExitStack
) -> tuple[ByteStream, str]:
    """Returns a stream, and FFmpeg's name for its format. IVF is the simplest that can carry each poll's time."""
    period, began = 1 / (fps or DEFAULT_POLL_RATE), time.monotonic()
    pictures = _pictures(client, body)
    first = [_first(client, pictures)]
    if not multipart and response.length is None:  # it may be a stream of bare pictures
        with suppress(SourceError, StopIteration):
            first.append(next(pictures))
    if multipart or len(first) > 1:
        stream = stack.enter_context(closing(_stream(client, chain(first, pictures), period)))
        return ByteStream(map(_multipart_part, stream)), "mpjpeg"
    response.close()
    polls = chain([(began, first[0])], _polls(client, began, period))
    return ByteStream(chain([_IVF_HEADER], (_ivf_frame(at - began, picture) for at, picture in polls))), "ivf"


def _stream(client: Client, pictures: Iterator[bytes], period: float) -> Generator[bytes, None, None]:
    """Yields the pictures. If the stream ends after only one, it is a snapshot, and is requested again each period."""
    with ExitStack() as stack:
        while True:
            count, began = 0, time.monotonic()
            for picture in pictures:
                count += 1
                yield picture
            if count != 1:
                return
            stack.close()
            watchdog.sleep_until(began + period)
            pictures = _pictures(client, ByteStream(stack.enter_context(client.get(client.url)).chunks()))


def _polls(client: Client, due: float, period: float) -> Iterator[tuple[float, bytes]]:
    """Each picture, and when it was asked for. A busy camera may fail for `--source-timeout` before that counts."""
    failing_since = None
    while True:
        due = max(due + (period if failing_since is None else min(period, _RETRY_SECONDS)), time.monotonic())
        watchdog.sleep_until(due)
        try:
            with client.get(client.url) as response:
                picture = _first(client, _pictures(client, ByteStream(response.chunks())))
        except SourceError as error:
            failing_since = failing_since or due
            if isinstance(error, WrongPassword) or time.monotonic() - failing_since >= client.timeout:
                raise
            continue
        failing_since = None
        yield due, picture


def _pictures(client: Client, body: ByteStream) -> Iterator[bytes]:
    splitter, patience = Splitter(), _PICTURE_TIMEOUTS * client.timeout
    deadline = time.monotonic() + patience
    while chunk := body.read():
        for picture in splitter.feed(chunk):
            yield as_jpeg(picture)
            deadline = time.monotonic() + patience
        if splitter.pending > MAX_PICTURE_BYTES:
            raise SourceError(f"{client.name}: a picture is beyond the limit of {MAX_PICTURE_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise SourceError(f"{client.name}: data comes, but no JPEG, PNG, WebP or BMP picture for {patience:g} s")
    yield from map(as_jpeg, splitter.finish())


def _first(client: Client, pictures: Iterator[bytes]) -> bytes:
    if (picture := next(pictures, None)) is None:
        raise SourceError(f"{client.name}: its answer holds no picture")
    return picture


def _multipart_part(jpeg: bytes) -> bytes:
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)


def _ivf_frame(seconds: float, jpeg: bytes) -> bytes:
    return struct.pack("<IQ", len(jpeg), round(seconds * _TICKS_PER_SECOND)) + jpeg
