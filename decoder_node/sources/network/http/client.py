"""GET requests, with a login, redirects and cookies. No error holds any part of an address but its host."""

import gzip
import os
import ssl
import urllib.request
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse, IncompleteRead, responses
from typing import Self
from urllib.error import URLError
from urllib.parse import urljoin, urlsplit

from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources.address import without_login
from decoder_node.sources.byte_stream import CHUNK_BYTES
from decoder_node.sources.network import tls
from decoder_node.sources.network.http.leniency import HttpHandler, HttpsHandler
from decoder_node.sources.network.login import Login

_MAX_REQUESTS = 16  # for one answer, through redirects and logins
_REDIRECTS = (301, 302, 303, 307, 308)


class BadStatus(SourceError):
    """The server answered, with an error."""


class Client:
    """For one source. It follows FFmpeg's HTTP options. The login goes only to the source's own host."""

    def __init__(self, location: str, name: str, settings: DecoderSettings) -> None:
        self.name, self.timeout, self.url = name, settings.source_timeout, without_login(location)
        options = settings.ffmpeg_options
        self._login, self._headers = Login(location, name), _headers(options)
        if options.get("auth_type") in ("basic", "1") and "@" in urlsplit(location).netloc:
            self._login.refused(["Basic"])
        proxy = options.get("http_proxy", os.environ.get("http_proxy", ""))
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy.startswith("http://") else {}),
            HttpHandler(),
            HttpsHandler(context=tls.context(settings)),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.UnknownHandler(),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str, start: int = 0) -> "Response":
        """Asks for the bytes from `start` on. The server may send them all."""
        with self.explaining_errors():
            logins = {urlsplit(self.url).hostname: self._login}
            for _ in range(_MAX_REQUESTS):
                login = logins.setdefault(urlsplit(url).hostname, Login(url, self.name))
                url = without_login(url)
                answer = self._request(url, login, start)
                if answer.status != 401:
                    login.accepted()
                if 200 <= answer.status < 300:
                    return Response(self, url, answer)
                answer.close()
                if answer.status == 401:
                    login.refused(answer.headers.get_all("WWW-Authenticate", []))
                elif answer.status in _REDIRECTS and "Location" in answer.headers:
                    url = urljoin(url, answer.headers["Location"].encode("latin-1").decode(errors="surrogateescape"))
                else:
                    raise BadStatus(f"{self.name}: Server returned {answer.status} {responses.get(answer.status, '')}")
        raise SourceError(f"{self.name}: it redirects for ever")

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException, ValueError, EOFError, zlib.error) as error:
            raise SourceError(f"{self.name}: {self._explain(error)}") from None

    def _request(self, url: str, login: Login, start: int) -> HTTPResponse:
        request = urllib.request.Request(url, headers=self._headers | ({"Range": f"bytes={start}-"} if start else {}))
        if authorization := login.authorization("GET", request.selector or "/"):
            request.add_header("Authorization", authorization)
        answer: HTTPResponse = self._opener.open(request, timeout=self.timeout)
        return answer

    def _explain(self, error: object) -> str:
        match error:
            case URLError():
                return self._explain(error.reason)
            case TimeoutError():
                return f"timed out after {self.timeout:g} s"
            case ssl.SSLError():
                return tls.describe(error)
            case OSError(strerror=str(reason)):
                return reason
            case ConnectionError() | IncompleteRead() | EOFError():
                return "the server hung up"
            case ValueError() | str():
                return "the address or an option is not valid"
        return "its answer is not valid HTTP"


class Response:
    """An answer whose body is still to be read.

    Attributes:
        url: Where it came from, after any redirects.
        length: The size of the body, if it is a file's.
        modified_ns: When that file was changed, or 0.
    """

    def __init__(self, client: Client, url: str, answer: HTTPResponse) -> None:
        headers = answer.headers
        self.url, self.is_partial, self.content_type = (
            url,
            answer.status == 206,
            headers.get("Content-Type", "").lower(),
        )
        self._client, self._answer = client, answer
        self._zipped = "gzip" in headers.get("Content-Encoding", "")
        if self.content_type.startswith("multipart/"):  # any length is that of the first picture, or made up
            answer.length = None
        stored = "Last-Modified" in headers or "ETag" in headers or headers.get("Accept-Ranges") == "bytes"
        believable = not self._zipped and (stored or not _is_made_up(answer.length or 0))
        self.length, self.modified_ns = answer.length if believable else None, 0
        with suppress(ValueError):
            self.modified_ns = int(parsedate_to_datetime(headers.get("Last-Modified", "")).timestamp()) * 10**9

    @property
    def file_size(self) -> int | None:
        """The size of the whole file, also if this answer is only a range of it."""
        total = self._answer.headers.get("Content-Range", "").rpartition("/")[2]
        return (int(total) if total.isdecimal() else None) if self.is_partial else self.length

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives. It is an error if it ends before its declared length."""
        body = gzip.GzipFile(fileobj=self._answer) if self._zipped else self._answer
        with self._client.explaining_errors():
            while chunk := body.read1(CHUNK_BYTES):
                yield chunk
            if self.length and self._answer.length:
                raise EOFError

    def close(self) -> None:
        self._answer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _headers(options: Mapping[str, str]) -> dict[str, str]:
    headers = {"User-agent": options.get("user_agent", "framebus"), "Accept": "*/*", "Cache-control": "no-cache"}
    if "referer" in options:
        headers["Referer"] = options["referer"]
    if cookies := options.get("cookies"):
        headers["Cookie"] = "; ".join(line.partition(";")[0] for line in cookies.splitlines())
    lines = (line.partition(":") for line in options.get("headers", "").splitlines())
    return headers | {key.strip().capitalize(): value.strip() for key, colon, value in lines if colon}


def _is_made_up(length: int) -> bool:
    """Whether a Content-Length is false. Some live streams give a huge one, round in decimal or in binary."""
    is_round = any(len(str(size).rstrip("0")) == 1 or size.bit_count() == 1 for size in (length, length + 1))
    return length >= 1 << 42 or (length >= 99_999_999 and is_round)
