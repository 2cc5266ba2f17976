"""Asks an HTTP address once, and tells from the answer what it is: pictures, HLS, a recording or a live stream."""

import re
from contextlib import closing

from av.container import InputContainer

from decoder_node.errors import IsRecording, SourceError
from decoder_node.sources.byte_stream import ByteStream, mp4_layout, playable
from decoder_node.sources.demuxer import HLS_TIMEOUTS, Demuxer
from decoder_node.sources.http import hls
from decoder_node.sources.http.client import Client, Response
from decoder_node.sources.http.download import Download
from decoder_node.sources.http.pictures import open_pictures
from decoder_node.sources.http.splitter import PICTURE_START, Splitter

_HEAD_BYTES = 32
_MULTIPART = re.compile(rb"\s*(--|content-(type|length):)", re.IGNORECASE)
_WEB_PAGE = re.compile(rb"\W*<(!doctype html|html)", re.IGNORECASE)
_PICTURE_FORMATS = (None, "mjpeg", "mpjpeg", "image2", "image2pipe", "jpeg_pipe")
_TWO_PICTURES_BYTES = 1 << 23
_NO_LOCAL_FILES = {"protocol_whitelist": "http,https,tls,rtp,tcp,udp,crypto,httpproxy"}  # as for FFmpeg's own client
_NO_PROBING = {"probesize": "32"}  # the first picture tells all, and the next may be minutes away


def open_http(location: str, demuxer: Demuxer) -> InputContainer:
    """Raises `IsRecording` if the source is thought to be a camera, and is none."""
    source, settings, stack = demuxer.source, demuxer.settings, demuxer.stack
    timeout = settings.source_timeout * (HLS_TIMEOUTS if ".m3u8" in location else 1)
    client = Client(location, source.name, settings.ffmpeg_options, timeout)
    response = stack.enter_context(client.get(client.url))
    body = Download(client, response) if response.length else ByteStream(response.chunks(), response.url)
    stack.enter_context(closing(body))
    head = body.peek(_HEAD_BYTES)
    multipart = response.content_type.startswith("multipart/") or bool(_MULTIPART.match(head))
    if not head:
        raise SourceError(f"{source.name}: its answer is empty")
    if _WEB_PAGE.match(head) and not multipart:
        raise SourceError(f"{source.name}: it is a web page: give the address of the stream or the picture in it")
    if head.startswith(hls.PLAYLIST_MAGIC):
        return _open_hls(client, body, demuxer)
    if (multipart or PICTURE_START.match(head)) and demuxer.forced in _PICTURE_FORMATS and not _is_film(response, body):
        stream, form = open_pictures(client, response, body, multipart, settings.fps, stack)
        return demuxer.open(stream, _NO_PROBING, form=form)
    layout = mp4_layout(body)
    if source.camera and (response.length or layout == "index last"):
        raise IsRecording(response.length or 0, response.modified_ns)
    file = body if response.length else playable(body, source.name, stack)
    container = demuxer.open(file, _NO_LOCAL_FILES, timeout if source.camera else None)
    if source.camera and container.duration and layout != "fragmented":  # that would be the first fragment's
        raise IsRecording
    return container


def _open_hls(client: Client, body: ByteStream, demuxer: Demuxer) -> InputContainer:
    camera = demuxer.source.camera
    client.timeout = demuxer.settings.source_timeout * HLS_TIMEOUTS
    fetcher = hls.Fetcher(client, camera)
    playlist = ByteStream(iter([fetcher.playlist(body)]), body.name)
    container = demuxer.open(playlist, hls.OPTIONS, client.timeout if camera else None, "hls", fetcher.open)
    if camera and container.duration:
        raise IsRecording
    return container


def _is_film(response: Response, body: ByteStream) -> bool:
    """Whether it is a stored MJPEG file."""
    if not response.length or response.content_type.startswith("image/"):
        return False
    return len(Splitter().feed(body.peek(_TWO_PICTURES_BYTES))) > 1
