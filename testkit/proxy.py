"""A TCP proxy that injects network faults between a server and its client."""

import re
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

from testkit.cameras import HOST

_POLL_SECONDS = 0.05


class Proxy:
    """Set its attributes at any time.

    Attributes:
        state: `frozen` keeps connections open and forwards nothing. `cut` closes every connection.
        tamper: For `rtsp`, it is called with each of the camera's RTP packets, and returns what to send in its place.
    """

    def __init__(self, port: int, rtsp: bool = True) -> None:
        self.state: Literal["open", "frozen", "cut"] = "open"
        self.tamper: Callable[[bytes], bytes] = lambda packet: packet
        self._camera, self._is_rtsp, self._closed = (HOST, port), rtsp, False
        self._listener = socket.create_server((HOST, 0))
        self._listener.settimeout(_POLL_SECONDS)
        self.port: int = self._listener.getsockname()[1]
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed:
            with suppress(TimeoutError):
                self._threads.append(threading.Thread(target=self._forward, args=[self._listener.accept()[0]]))
                self._threads[-1].start()

    def _forward(self, reader: socket.socket) -> None:
        with suppress(OSError), reader, socket.create_connection(self._camera) as camera:
            reader.settimeout(10)
            pending = bytearray()
            while not self._closed and self.state != "cut":
                if self.state == "frozen":
                    time.sleep(_POLL_SECONDS)
                    continue
                for sock in select.select([reader, camera], [], [], _POLL_SECONDS)[0]:
                    if not (data := sock.recv(1 << 16)):
                        return
                    if sock is reader or not self._is_rtsp:
                        (camera if sock is reader else reader).sendall(data)
                        continue
                    pending += data
                    while message := _take_message(pending):
                        reader.sendall(self._tampered(message))

    def _tampered(self, message: bytes) -> bytes:
        if not message.startswith(b"$\0"):  # RTSP itself, or RTCP
            return message
        packet = self.tamper(message[4:])
        return b"$\0" + len(packet).to_bytes(2) + packet if packet else b""


def _take_message(pending: bytearray) -> bytes:
    """Remove one whole interleaved packet or RTSP response, if there is one."""
    if pending.startswith(b"$"):
        length = 4 + int.from_bytes(pending[2:4])
    elif (end := pending.find(b"\r\n\r\n")) >= 0:
        body = re.search(rb"(?i)content-length: *(\d+)", pending[:end])
        length = end + 4 + (int(body[1]) if body else 0)
    else:
        return b""
    message = bytes(pending[:length]) if len(pending) >= length else b""
    del pending[: len(message)]
    return message
