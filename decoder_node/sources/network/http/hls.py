"""Fetches an HLS stream's playlists, keys and segments for FFmpeg, which would not pass its TLS options on to them."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import urljoin

import av

from common.bus import memfd
from decoder_node import watchdog
from decoder_node.errors import SourceError
from decoder_node.sources.byte_stream import ByteStream
from decoder_node.sources.network.http.client import BadStatus, Client

PLAYLIST_MAGIC = b"#EXTM3U"
OPTIONS = {"http_persistent": "0", "http_multiple": "0"}  # both need FFmpeg's own client
_MAX_BYTES = 1 << 28  # of a playlist or an encrypted segment, which are read whole
_ADDRESS = re.compile(r'^[^#\s][^\r\n]*|(?<=URI=")[^"\r\n]+', re.MULTILINE)
_ENCRYPTED = "crypto+"


class Fetcher:
    """A segment that the server lacks is a gap in a camera's stream, and an error in a recording."""

    def __init__(self, client: Client, camera: bool) -> None:
        self._client, self._camera, self._failed = client, camera, False

    def open(self, url: str, flags: int, options: dict[str, str]) -> ByteStream:
        """PyAV's `io_open`. After one error every file is empty, so that FFmpeg gives up and PyAV can raise it."""
        return ByteStream(iter(()) if self._failed else self._chunks(url, options))

    def playlist(self, body: ByteStream) -> bytes:
        """Reads a playlist, and makes its addresses absolute, since FFmpeg does not learn of redirects."""
        text = self._whole(body).decode(errors="surrogateescape")
        return _ADDRESS.sub(lambda match: urljoin(body.name, match[0]), text).encode(errors="surrogateescape")

    def _chunks(self, url: str, options: dict[str, str]) -> Iterator[bytes]:
        if url.startswith("data:"):  # a key in the playlist itself
            yield base64.b64decode(url.partition(",")[2])
            return
        start = int(options.get("offset", 0))
        try:
            with self._client.get(url.removeprefix(_ENCRYPTED), start) as response:
                body = ByteStream(response.chunks(), response.url)
                while start and not response.is_partial and (skipped := body.read(start)):
                    start -= len(skipped)
                if url.startswith(_ENCRYPTED):
                    yield from _decrypt(self._whole(body), options["key"], options["iv"])
                elif body.peek(len(PLAYLIST_MAGIC)) == PLAYLIST_MAGIC:
                    yield self.playlist(body)
                while chunk := body.read():
                    if not self._camera:  # whose data must also give frames
                        watchdog.progress.set()
                    yield chunk
        except SourceError as error:
            if not (self._camera and isinstance(error, BadStatus) and ".m3u8" not in url):
                self._failed = True
                raise

    def _whole(self, body: ByteStream) -> bytes:
        if len(data := body.peek(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise SourceError(f"{self._client.name}: a part of it is beyond the limit of {_MAX_BYTES >> 20} MiB")
        body.close()
        return data


def _decrypt(segment: bytes, key: str, iv: str) -> list[bytes]:
    """AES-128, by FFmpeg's `crypto` protocol."""
    with open(memfd.create(len(segment)), "wb") as file:
        file.write(segment)
        file.flush()
        with av.open(f"crypto:/proc/self/fd/{file.fileno()}", "r", "data", {"key": key, "iv": iv}) as plain:
            return [bytes(packet) for packet in plain.demux() if packet.size]
