"""A file at an address, for FFmpeg to read and seek in."""

import os
from collections.abc import Iterator

from decoder_node import watchdog
from decoder_node.errors import SourceError
from decoder_node.sources.byte_stream import CHUNK_BYTES, ByteStream
from decoder_node.sources.network.http.client import Client, Response

_SKIP_BYTES = 1 << 20  # reading this much is quicker than a new request


class Download(ByteStream):
    """Resumes with a `Range` request if the connection breaks, as it may while a slow model delays the reading.

    A server that ignores `Range` sends the file from its start for each seek backwards.
    """

    def __init__(self, client: Client, response: Response, body: ByteStream) -> None:
        """`body` is that of the first response."""
        self._client, self._response, self._length = client, response, response.length or 0
        self._position = self._wanted = 0
        self._failed = False
        super().__init__(self._receive(0, iter(body.read, b"")), response.url)

    def read(self, size: int = CHUNK_BYTES, /) -> bytes:
        if self._wanted >= self._length or self._failed:
            return b""
        if not 0 <= self._wanted - self._position <= _SKIP_BYTES:
            self.close()
            self._chunks, self._position = self._receive(self._wanted), self._wanted
        while self._position < self._wanted and (skipped := super().read(self._wanted - self._position)):
            self._position += len(skipped)
        data = super().read(size)
        watchdog.progress.set()
        self._position = self._wanted = self._position + len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        """Nothing is fetched before the next read, since FFmpeg seeks just to learn the size."""
        self._wanted = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._wanted, os.SEEK_END: self._length}[whence]
        return self._wanted

    def tell(self) -> int:
        return self._wanted

    def close(self) -> None:
        super().close()
        self._response.close()

    def _receive(self, position: int, chunks: Iterator[bytes] | None = None) -> Iterator[bytes]:
        """Asks again for as long as each request brings it further."""
        while position < self._length:
            began_at, failure = position, SourceError(f"{self._client.name}: the server hung up")
            try:
                for chunk in chunks or self._request(position):
                    position += len(chunk)
                    yield chunk
            except SourceError as error:
                failure = error
            if position == began_at:
                self._failed = True
                raise SourceError(f"{failure}, after {position} of its {self._length} bytes")
            chunks = None

    def _request(self, position: int) -> Iterator[bytes]:
        self._response.close()
        self._response = response = self._client.get(self._client.url, position)
        if response.file_size not in (None, self._length):
            raise SourceError(f"{self._client.name}: the file has changed on its server")
        unwanted = 0 if response.is_partial else position
        for chunk in response.chunks():
            watchdog.progress.set()
            if unwanted < len(chunk):
                yield chunk[unwanted:]
            unwanted = max(0, unwanted - len(chunk))
