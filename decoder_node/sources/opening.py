"""Opens each kind of source with FFmpeg.

PyAV's exceptions contain the address, which may hold a password, so they are replaced and never passed on.
Protocols that need a library are imported when they are used, so that other decoders stay small.
"""

import errno
import os
import time
from functools import partial

import av
from av.container import InputContainer

from decoder_node.errors import SourceError, WrongPassword
from decoder_node.sources.byte_stream import CHUNK_BYTES, ByteStream, playable
from decoder_node.sources.demuxer import Demuxer
from decoder_node.sources.network.raw_stream import open_tcp
from decoder_node.sources.network.rtsp import open_rtsp
from decoder_node.sources.pipe import Pipe
from decoder_node.sources.source import Source

_PLAYLISTS = (".m3u8", ".sdp", ".ffconcat")
_FFMPEGS_HTTP = {"listen", "method", "post_data"}  # options for more than a GET


def open_container(demuxer: Demuxer) -> InputContainer:
    *earlier, last = demuxer.source.locations
    for location in earlier:
        try:
            return _open(location, demuxer)
        except WrongPassword:
            continue
    return _open(last, demuxer)


def source_error(error: Exception, source: Source, timeout: float, began: float) -> SourceError:
    """Turns an error into a message that is safe to show. Protocols report time-outs differently, so it times them."""
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return WrongPassword(source.name)
    if source.camera and time.monotonic() - began >= timeout:
        return SourceError(f"{source.name}: timed out after {timeout:g} s")
    if isinstance(error, av.error.InvalidDataError | av.error.EOFError) and not source.camera:
        return SourceError(f"{source.name}: it is no video that FFmpeg knows, or it was cut off before its index")
    if source.kind == "v4l2" and getattr(error, "errno", None) == errno.ENOTTY:
        return SourceError(f"{source.name}: it is no V4L2 camera")
    return SourceError(f"{source.name}: {getattr(error, 'strerror', None) or 'the address or an option is not valid'}")


def _open(location: str, demuxer: Demuxer) -> InputContainer:
    source, timeout, began = demuxer.source, demuxer.settings.source_timeout, time.monotonic()
    try:
        if demuxer.parts:
            return demuxer.open(demuxer.parts, {})
        if source.pipe:
            return _open_pipe(source.pipe, demuxer)
        if source.kind == "video":
            return _open_file(location, demuxer)
        if source.kind == "v4l2":
            return demuxer.open(location, {}, timeout, demuxer.forced or "v4l2")
        return _open_address(location, demuxer)
    except (av.FFmpegError, OSError, ValueError) as error:
        failure = source_error(error, source, timeout, began)
    raise failure  # outside `except`, so that no chained exception leaks the address


def _open_address(location: str, demuxer: Demuxer) -> InputContainer:
    scheme, settings = location.partition(":")[0], demuxer.settings
    options, timeout = settings.ffmpeg_options, settings.source_timeout
    if scheme.startswith("http") and not _FFMPEGS_HTTP & options.keys():
        from decoder_node.sources.network.http.opening import open_http

        return open_http(location, demuxer)
    if scheme.startswith("rtsp"):
        return open_rtsp(location, demuxer)
    if scheme in ("https", "rtmps") and settings.verifies_tls:
        from decoder_node.sources.network.tls import open_verified

        return open_verified(location, {}, demuxer)
    if scheme == "tcp":
        return open_tcp(location, demuxer)
    if scheme == "srt":
        from decoder_node.sources.network.srt import SrtReader

        secret = {"passphrase": settings.secret} if settings.secret else {}
        return demuxer.open(demuxer.stack.enter_context(SrtReader(location, secret | options, timeout)), {})
    return demuxer.open(location, {"overrun_nonfatal": "1"} if scheme == "udp" else {}, timeout)


def _open_pipe(pipe: Pipe, demuxer: Demuxer) -> InputContainer:
    stream = pipe.open(demuxer.stack)
    if not stream.peek(1):
        raise SourceError(f"{pipe.name}: the pipe is empty")
    return demuxer.open(playable(stream, pipe.name, demuxer.stack), {})


def _open_file(path: str, demuxer: Demuxer) -> InputContainer:
    """Detects the format from the content: FFmpeg could be misled by a suffix, or take a % for a pattern."""
    name = demuxer.source.name
    if path.lower().endswith(_PLAYLISTS) or not os.path.isfile(path):
        return demuxer.open(f"file:{path}", {})
    file = demuxer.stack.enter_context(open(path, "rb"))  # noqa: SIM115
    stream = ByteStream(iter(partial(file.read, CHUNK_BYTES), b""))
    if not (head := stream.peek(1024)):
        raise SourceError(f"{name}: the file is empty")
    if demuxer.splits(stream):
        return demuxer.open(stream, {})
    try:
        return demuxer.open(f"/proc/self/fd/{file.fileno()}", {})
    except av.FFmpegError:
        if b"\0" not in head:  # FFmpeg would render a text file as ANSI art
            raise SourceError(f"{name}: it is text, not video") from None
        return demuxer.open(f"file:{path}", {})  # a raw stream that starts mid-way may be known only by its suffix
