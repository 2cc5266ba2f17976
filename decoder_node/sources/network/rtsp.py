"""Opens an RTSP camera. If FFmpeg's login is refused, ours is tried, which knows more schemes."""

import socket
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from decoder_node.sources.demuxer import Demuxer

_PORT = 554
_OPTIONS = {"allowed_media_types": "video", "analyzeduration": "500000"}  # frames read while probing add latency


def open_rtsp(location: str, demuxer: Demuxer) -> InputContainer:
    settings, rest = demuxer.settings, location.partition(":")[2]
    secure = settings.rtsp_transport == "tls" or location.startswith("rtsps")
    location = f"rtsps:{rest}" if secure else location
    options = _OPTIONS | {"rtsp_transport": "tcp" if secure else settings.rtsp_transport}
    try:
        if not (secure and settings.verifies_tls):
            return demuxer.open(location, options, settings.source_timeout)
        from decoder_node.sources.network.tls import open_verified

        return open_verified(location, options, demuxer)
    except av.error.HTTPUnauthorizedError:
        if settings.ffmpeg_options.get("rtsp_transport", "").startswith("http"):  # a tunnel, which we cannot relay
            raise
    return _open_through_relay(location, options, demuxer)


def _open_through_relay(location: str, options: dict[str, str], demuxer: Demuxer) -> InputContainer:
    from decoder_node.sources.network import tls
    from decoder_node.sources.network.rtsp_relay import RtspRelay

    url, timeout = urlsplit(location), demuxer.settings.source_timeout
    if url.scheme == "rtsps":
        camera: socket.socket = tls.connect(location, demuxer.settings)
    else:
        camera = socket.create_connection((url.hostname, url.port or _PORT), timeout)
    relay = demuxer.stack.enter_context(RtspRelay(camera, location, demuxer.source.name))
    try:
        return demuxer.open(relay.address, options, timeout)
    except av.FFmpegError:
        if relay.failure:
            raise relay.failure from None
        raise
