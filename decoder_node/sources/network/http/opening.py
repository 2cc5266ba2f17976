"""Asks an HTTP address once, and tells from the answer what it is: pictures, HLS, a recording or a live stream."""

import re
from contextlib import closing, suppress

from av.container import InputContainer

from decoder_node.errors import IsRecording, SourceError
from decoder_node.sources.byte_stream import ByteStream, mp4_layout, playable
from decoder_node.sources.demuxer import HLS_TIMEOUTS, NO_PROBING, Demuxer
from decoder_node.sources.network.http import hls
from decoder_node.sources.network.http.client import Client, Response
from decoder_node.sources.network.http.download import Download
from decoder_node.sources.network.http.pictures import open_pictures
from decoder_node.sources.network.http.splitter import PICTURE_START, Splitter
from decoder_node.sources.network.raw_stream import open_live

_HEAD_BYTES = 32
_MULTIPART = re.compile(rb"\s*(--|content-(type|length):)", re.IGNORECASE)
_VIDEO_PART = re.compile(rb"content-type: ?video/(h\.?26[45]|hevc|mp4v|mpeg-?4|mp2t)", re.IGNORECASE)
_PART_HEAD_BYTES = 200
_WEB_PAGE = re.compile(rb"\W*<(!doctype html|html)", re.IGNORECASE)
_JPEG_TYPES = ("image/jpeg", "image/jpg")
_PICTURE_FORMATS = (None, "mjpeg", "mpjpeg", "image2", "image2pipe", "jpeg_pipe")
_TWO_PICTURES_BYTES = 1 << 23
_NO_LOCAL_FILES = {"protocol_whitelist": "http,https,tls,rtp,tcp,udp,crypto,httpproxy"}  # as for FFmpeg's own client


def open_http(location: str, demuxer: Demuxer) -> InputContainer:
    """Raises `IsRecording` if the source is thought to be a camera, and is none."""
    source, settings, stack = demuxer.source, demuxer.settings, demuxer.stack
    client = Client(location, source.name, settings)
    client.timeout *= HLS_TIMEOUTS if ".m3u8" in location else 1
    response = stack.enter_context(client.get(client.url))
    body = ByteStream(response.chunks(), response.url)
    if not (head := body.peek(_HEAD_BYTES)):
        raise SourceError(f"{source.name}: its answer is empty")
    if head.startswith(hls.PLAYLIST_MAGIC):
        return _open_hls(client, body, demuxer)
    multipart = response.content_type.startswith("multipart/") or bool(_MULTIPART.match(head))
    if _WEB_PAGE.match(head) and not multipart:
        raise SourceError(f"{source.name}: it is a web page: give the address of the stream or the picture in it")
    pictures = multipart or response.content_type.startswith(_JPEG_TYPES) or PICTURE_START.match(head.lstrip())
    video = multipart and _VIDEO_PART.search(body.peek(_PART_HEAD_BYTES))  # FFmpeg's parsers skip the boundaries
    if pictures and not video and demuxer.forced in _PICTURE_FORMATS and not _is_stored_mjpeg(response, body):
        stream, form = open_pictures(client, response, body, multipart, settings.fps, stack)
        return demuxer.open(stream, NO_PROBING, form=form)
    if source.camera:
        return _open_stream(response, body, demuxer)
    if response.length:
        return demuxer.open(stack.enter_context(closing(Download(client, response, body))), _NO_LOCAL_FILES)
    return demuxer.open(playable(body, source.name, stack), _NO_LOCAL_FILES)


def _open_stream(response: Response, body: ByteStream, demuxer: Demuxer) -> InputContainer:
    """Opens a live stream, or raises `IsRecording`. A length alone is no proof: a camera's "busy" has one too."""
    recording, layout = IsRecording(response.length or 0, response.modified_ns), mp4_layout(body)
    looks_stored = response.modified_ns or response.content_type.startswith("video/")
    if layout == "index last" or (response.length and looks_stored):
        raise recording
    container = open_live(body, _NO_LOCAL_FILES, demuxer)
    if response.length or (container.duration and layout != "fragmented"):  # that would be the first fragment's
        raise recording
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


def _is_stored_mjpeg(response: Response, body: ByteStream) -> bool:
    """Whether it is a stored MJPEG file."""
    if not response.length or response.content_type.startswith("image/"):
        return False
    with suppress(SourceError):  # a still picture may be shorter than it claims
        return len(Splitter().feed(body.peek(_TWO_PICTURES_BYTES))) > 1
    return False
