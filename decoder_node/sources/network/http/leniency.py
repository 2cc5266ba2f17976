"""Lets `http.client` read the sloppy answers that FFmpeg's own client reads. It has no public hook for that."""

import re
import urllib.request
from http.client import BadStatusLine, HTTPConnection, HTTPResponse
from typing import Any

_STATUS = re.compile(rb"\s*(?:HTTP/\S+|ICY)\s+(\d{3})", re.IGNORECASE)
_MAX_LINE_BYTES, _MAX_BLANK_LINES = 1 << 16, 4


class _Answer(HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """It may follow blank lines, and name any version. Each request has a connection of its own."""
        for _ in range(1 + _MAX_BLANK_LINES):
            if not (line := self.fp.readline(_MAX_LINE_BYTES)):
                raise ConnectionResetError
            if line.strip():
                break
        if not (match := _STATUS.match(line)):
            raise BadStatusLine("")
        return "HTTP/1.0", int(match[1]), ""

    def _get_chunk_left(self) -> int | None:
        """A chunk may end with a bare line feed."""
        if self.chunk_left == 0:
            self.fp.readline(2)
            self.chunk_left = None
        left: int | None = super()._get_chunk_left()  # type: ignore[misc]
        return left


class _Lenient(urllib.request.AbstractHTTPHandler):
    def do_open(self, http_class: Any, req: urllib.request.Request, **http_conn_args: Any) -> HTTPResponse:
        def connect(*arguments: Any, **options: Any) -> HTTPConnection:
            connection: HTTPConnection = http_class(*arguments, **options)
            connection.response_class = _Answer
            return connection

        return super().do_open(connect, req, **http_conn_args)


class HttpHandler(_Lenient, urllib.request.HTTPHandler):
    pass


class HttpsHandler(_Lenient, urllib.request.HTTPSHandler):
    pass
