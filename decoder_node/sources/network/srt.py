"""SRT through the system's libsrt, because PyAV's FFmpeg is built without it."""

import atexit
import ctypes
import io
import re
import socket
import struct
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from decoder_node.errors import UnfitSource

OPTIONS = {"SRTO_RCVTIMEO": 14, "SRTO_LATENCY": 23, "SRTO_PASSPHRASE": 26, "SRTO_CONNTIMEO": 36, "SRTO_STREAMID": 46}
REJECTIONS = {"SRT_REJ_BADSECRET": 10, "SRT_REJ_UNSECURE": 11}
_LIBRARIES = ("libsrt-gnutls.so.1.5", "libsrt.so.1.5")
_MAX_PAYLOAD = 1456
_LOG_NOTHING = 0


class SrtReader(io.RawIOBase):
    """An SRT stream as a file. It takes FFmpeg's `mode`, `streamid`, `passphrase` and `latency` (microseconds)."""

    def __init__(self, address: str, options: Mapping[str, str], timeout: float) -> None:
        self._stack = ExitStack()
        self._lib, self._pending = load(), b""
        url = urlsplit(address, allow_fragments=False)  # a stream id may start with #
        options = dict(parse_qsl(url.query.replace("+", "%2B"))) | dict(options)
        if options.get("mode", "caller") not in ("caller", "client", "listener"):
            raise UnfitSource("SRT's mode must be caller or listener")
        if not re.fullmatch("[0-9]{1,12}", options.get("latency", "0")):
            raise UnfitSource("SRT's latency must be a number of microseconds, such as 200000")
        try:
            self._socket = self._close_on_exit(self._lib.srt_create_socket())
            for name in ("RCVTIMEO", "CONNTIMEO"):
                self._set(name, struct.pack("i", round(timeout * 1000)))
            for name in {"streamid", "passphrase"} & options.keys():
                self._set(name.upper(), options[name].encode())
            if "latency" in options:
                self._set("LATENCY", struct.pack("i", int(options["latency"]) // 1000))
            peer = _sockaddr(url.hostname or "127.0.0.1", url.port)
            if options.get("mode") == "listener":
                self._socket = self._accept(peer, timeout)
            else:
                self._connect(peer)
        except BaseException:
            self.close()
            raise

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        """Returns no bytes once the sender has disconnected or timed out."""
        if not self._pending:
            buffer = ctypes.create_string_buffer(_MAX_PAYLOAD)
            length = self._lib.srt_recv(self._socket, buffer, _MAX_PAYLOAD)
            self._pending = buffer.raw[: max(0, length)]
        size = len(self._pending) if size < 0 else size
        data, self._pending = self._pending[:size], self._pending[size:]
        return data

    def close(self) -> None:
        self._stack.close()
        super().close()

    def _connect(self, address: bytes) -> None:
        result = self._lib.srt_connect(self._socket, address, len(address))
        if result < 0 and self._lib.srt_getrejectreason(self._socket) in REJECTIONS.values():
            raise OSError(0, "the passphrase is wrong, or only one side has one")
        self._check(result)

    def _accept(self, address: bytes, timeout: float) -> int:
        self._check(self._lib.srt_bind(self._socket, address, len(address)))
        self._check(self._lib.srt_listen(self._socket, 1))
        listeners = (ctypes.c_int * 1)(self._socket)
        return self._close_on_exit(self._lib.srt_accept_bond(listeners, 1, ctypes.c_int64(round(timeout * 1000))))

    def _close_on_exit(self, handle: int) -> int:
        self._stack.callback(self._lib.srt_close, self._check(handle))
        return handle

    def _set(self, name: str, value: bytes) -> None:
        if self._lib.srt_setsockflag(self._socket, OPTIONS[f"SRTO_{name}"], value, len(value)) < 0:
            raise UnfitSource(f"SRT refuses the {name.lower()} (a passphrase has 10 to 79 characters)")

    def _check(self, result: int) -> int:
        if result < 0:
            raise OSError(0, self._lib.srt_getlasterror_str().decode())
        return result


@cache
def load() -> Any:
    for name in _LIBRARIES:
        with suppress(OSError):
            lib = ctypes.CDLL(name)
            lib.srt_getlasterror_str.restype = ctypes.c_char_p
            lib.srt_setloglevel(_LOG_NOTHING)
            lib.srt_startup()
            atexit.register(lib.srt_cleanup)  # or its threads use what exit() has freed, and crash
            return lib
    raise UnfitSource("SRT needs libsrt 1.5: on Debian or Ubuntu, install libsrt1.5-gnutls")


def _sockaddr(host: str, port: int | None) -> bytes:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    head, ip = struct.pack("H", family) + struct.pack("!H", port or 0), socket.inet_pton(family, str(address[0]))
    return head + (ip + bytes(8) if family == socket.AF_INET else bytes(4) + ip + bytes(4))
