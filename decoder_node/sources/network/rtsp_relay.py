"""Logs in to an RTSP camera for FFmpeg, where FFmpeg cannot: it stands between the two, and signs each request."""

import re
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from secrets import token_hex
from typing import Self

from decoder_node.errors import SourceError
from decoder_node.sources.address import without_login
from decoder_node.sources.byte_stream import CHUNK_BYTES
from decoder_node.sources.network.login import Login

_MAX_MESSAGE_BYTES = 1 << 20
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")
_LENGTH = re.compile(rb"^Content-Length:[ \t]*(\d{1,9})", re.IGNORECASE | re.MULTILINE)
_SEQUENCE = re.compile(r"(?<=^CSeq:)[ \t]*(\d{1,9})", re.IGNORECASE | re.MULTILINE)
_CHALLENGE = re.compile(r"^WWW-Authenticate:[ \t]*([^\r\n]*)", re.IGNORECASE | re.MULTILINE)
_TEARDOWN_SECONDS = 0.5


class RtspRelay:
    """FFmpeg opens `address`, on loopback. It holds a random token, so that no other user can borrow the login.

    Attributes:
        failure: Why the login failed. FFmpeg only sees its connection end.
    """

    def __init__(self, camera: socket.socket, location: str, name: str) -> None:
        self.failure: SourceError | None = None
        self._camera, self._login, self._target = camera, Login(location, name), without_login(location)
        self._numbers = count(1)
        self._unanswered: dict[int, str] = {}  # FFmpeg's requests, by the number under which we sent them
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(camera.gettimeout())
        self._sockets = [camera, self._listener]
        self.address = f"rtsp://127.0.0.1:{self._listener.getsockname()[1]}/{token_hex(16)}"
        self._thread = threading.Thread(target=self._serve, name="rtsp relay", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.join(_TEARDOWN_SECONDS)
        for sock in self._sockets:
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def _serve(self) -> None:
        with ExitStack() as stack, suppress(OSError, ValueError):
            stack.enter_context(self._camera)
            with self._listener:
                ffmpeg = stack.enter_context(self._listener.accept()[0])
            self._sockets.append(ffmpeg)
            for sock in (ffmpeg, self._camera):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                self._relay(ffmpeg)
            except SourceError as error:
                self.failure = error

    def _relay(self, ffmpeg: socket.socket) -> None:
        requests, answers, poll = bytearray(), bytearray(), select.poll()
        poll.register(ffmpeg, select.POLLIN)
        poll.register(self._camera, select.POLLIN)
        requests += ffmpeg.recv(CHUNK_BYTES)
        if self.address.encode() not in requests:
            return
        while True:
            for message in _messages(requests):
                self._to_camera(message)
            if data := b"".join(map(self._for_ffmpeg, _messages(answers))):
                ffmpeg.sendall(data)
            for fd, _ in poll.poll():
                sock, buffer = (ffmpeg, requests) if fd == ffmpeg.fileno() else (self._camera, answers)
                buffer += _receive(sock)

    def _to_camera(self, message: bytes) -> None:
        if message.startswith((b"$", b"RTSP/")):
            self._camera.sendall(message)
        else:
            self._send_request(message.decode("latin-1").replace(self.address, self._target, 1))

    def _send_request(self, request: str) -> None:
        self._unanswered[number := next(self._numbers)] = request
        first_line, _, rest = _SEQUENCE.sub(f" {number}", request, 1).partition("\r\n")
        method, target, _ = first_line.split(" ")
        if authorization := self._login.authorization(method, target):
            rest = f"Authorization: {authorization}\r\n{rest}"
        self._camera.sendall(f"{first_line}\r\n{rest}".encode("latin-1"))

    def _for_ffmpeg(self, message: bytes) -> bytes:
        """A 401 is answered here, and FFmpeg gets nothing."""
        if not (message.startswith(b"RTSP/") and self._unanswered):
            return message
        answer = message.decode("latin-1")
        number = int(match[1]) if (match := _SEQUENCE.search(answer)) else 0
        request = self._unanswered.pop(number, None) or self._unanswered.popitem()[1]
        if answer.split(maxsplit=2)[1:2] == ["401"]:
            self._login.refused(_CHALLENGE.findall(answer))
            self._send_request(request)
            return b""
        self._login.accepted()
        return _SEQUENCE.sub(f" {_SEQUENCE.findall(request)[0]}", answer, 1).encode("latin-1")


def _receive(sock: socket.socket) -> bytes:
    """Reads without blocking. The result may be empty, if only a TLS control record has come."""
    timeout = sock.gettimeout()
    sock.setblocking(False)
    try:
        if not (data := sock.recv(CHUNK_BYTES)):
            raise ConnectionResetError
    except ssl.SSLWantReadError:
        return b""
    finally:
        sock.settimeout(timeout)
    return data


def _messages(buffer: bytearray) -> Iterator[bytes]:
    """Takes each whole message off the buffer: an RTP packet, which starts with $, or a request or an answer."""
    while len(buffer) >= 4:
        if buffer.startswith(b"$"):
            size = 4 + int.from_bytes(buffer[2:4])
        elif buffer.startswith((b"\r", b"\n", b"\0")):  # some cameras pad their answers
            size = 1
        elif end := _END_OF_HEAD.search(buffer):
            size = end.end() + (int(length[1]) if (length := _LENGTH.search(buffer, 0, end.end())) else 0)
        else:
            size = len(buffer) + 1
        if size > _MAX_MESSAGE_BYTES:
            raise ValueError("it does not speak RTSP")
        if size > len(buffer):
            return
        message = bytes(buffer[:size])
        del buffer[:size]
        if size > 1:
            yield message
