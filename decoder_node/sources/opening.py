"""Opens each kind of source with FFmpeg.

PyAV's exceptions contain the address, which may hold a password, so they are replaced and never passed on.
"""

import errno
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import av
from av.container import InputContainer

from common.geometry import MAX_SIDE
from decoder_node.errors import IsRecording, SourceError, WrongPassword
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source

MAX_PIXELS = {"max_pixels": str((MAX_SIDE + 64) ** 2)}  # FFmpeg refuses a larger frame before allocating it
HLS_TIMEOUTS = 4  # times --source-timeout, because a segment is sent only once it is complete
_PLAYLISTS = (".m3u8", ".sdp", ".ffconcat")
_QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}  # frames read while probing add latency
_BY_SCHEME = {
    "rtsp": {"allowed_media_types": "video", **_QUICK_START},
    "rtsps": {"allowed_media_types": "video", "tls_verify": "0", **_QUICK_START},  # cameras are self-signed
    "udp": {"overrun_nonfatal": "1"},
}
_CAMERA = {"analyzeduration": "2000000", "fpsprobesize": "0", "live_start_index": "-2"}
# PyAV 18 refuses a file with a title that is not UTF-8, unless told not to. 19 has no such option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_container(source: Source, settings: DecoderSettings, stack: ExitStack) -> InputContainer:
    *earlier, last = source.locations
    for location in earlier:
        try:
            return _open(source, location, settings, stack)
        except WrongPassword:
            continue
    return _open(source, last, settings, stack)


def source_error(error: Exception, source: Source, timeout: float, began: float) -> SourceError:
    """Turns an error into a message that is safe to show. Protocols report time-outs differently, so it times them."""
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return WrongPassword(f"{source.name}: wrong user name or password (401)")
    if source.kind != "video" and time.monotonic() - began >= timeout:
        return SourceError(f"{source.name}: timed out after {timeout:g} s")
    if isinstance(error, av.error.InvalidDataError | av.error.EOFError) and source.kind == "video":
        return SourceError(f"{source.name}: it is no video that FFmpeg knows, or it was cut off before its index")
    if source.kind == "v4l2" and getattr(error, "errno", None) == errno.ENOTTY:
        return SourceError(f"{source.name}: it is no V4L2 camera")
    return SourceError(f"{source.name}: {getattr(error, 'strerror', None) or 'the address or an option is not valid'}")


def _open(source: Source, location: str, settings: DecoderSettings, stack: ExitStack) -> InputContainer:
    user_options = settings.ffmpeg_options
    forced = user_options.pop("f", "v4l2" if source.kind == "v4l2" else None)

    def attempt(file: Any, options: dict[str, str], timeout: float | None = None) -> InputContainer:
        container: InputContainer = av.open(
            file, "r", forced, MAX_PIXELS | options | user_options, timeout=timeout, **_ANY_METADATA
        )
        return stack.enter_context(container)

    timeout = settings.source_timeout * (HLS_TIMEOUTS if ".m3u8" in location else 1)
    scheme, began = location.partition(":")[0], time.monotonic()
    try:
        if source.kind == "video":
            return _open_file(source, attempt, stack)
        if scheme == "srt":
            from decoder_node.sources.srt import SrtReader

            secret = {"passphrase": settings.secret} if settings.secret else {}
            return attempt(stack.enter_context(SrtReader(location, secret | user_options, timeout)), _CAMERA)
        options = (_CAMERA if source.camera else {}) | _BY_SCHEME.get(scheme, {})
        if scheme.startswith("rtsp"):
            tls = settings.rtsp_transport == "tls" or scheme == "rtsps"
            location = f"rtsps{location.removeprefix(scheme)}" if tls else location
            options |= (_BY_SCHEME["rtsps"] if tls else {}) | {
                "rtsp_transport": "tcp" if tls else settings.rtsp_transport
            }
        container = attempt(location, options, timeout)
        if source.camera and scheme.startswith("http") and container.duration and "image" not in container.format.name:
            raise IsRecording
        return container
    except (av.FFmpegError, OSError, ValueError) as error:
        failure = source_error(error, source, timeout, began)
    raise failure  # outside `except`, so that no chained exception leaks the address


def _open_file(
    source: Source, attempt: Callable[[str, dict[str, str]], InputContainer], stack: ExitStack
) -> InputContainer:
    """Detects the format from the content: FFmpeg could be misled by a suffix, or take a % for a pattern."""
    (path,) = source.locations
    if path.lower().endswith(_PLAYLISTS) or not os.path.isfile(path):
        return attempt(f"file:{path}", {})
    file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    head = file.read(1024)
    if not head:
        raise SourceError(f"{source.name}: the file is empty")
    try:
        return attempt(f"/proc/self/fd/{file.fileno()}", {})
    except av.FFmpegError:
        if b"\0" not in head:  # FFmpeg would render a text file as ANSI art
            raise SourceError(f"{source.name}: it is text, not video") from None
        return attempt(f"file:{path}", {})  # a raw stream that starts mid-way may be known only by its suffix
