"""Messages and file descriptors over the control socket, which is a Unix SEQPACKET socket."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from common.bus.protocol import (
    CONTROL_TO_NODE,
    MAX_MESSAGE_BYTES,
    Announce,
    Message,
    OpenViews,
    decode,
    encode,
)
from common.errors import ProtocolError


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def send(sock: socket.socket, message: Message, *fds: int) -> None:
    socket.send_fds(sock, [encode(message)], fds)


@contextmanager
def receive(
    sock: socket.socket, kinds: "msgspec.msgpack.Decoder[Any]" = CONTROL_TO_NODE
) -> Iterator[tuple[Message, list[int]]]:
    """Reads a decoder's message and its fds, which close when the block ends."""
    data, fds, flags, _ = socket.recv_fds(sock, MAX_MESSAGE_BYTES + 1, 2)
    try:
        if not data:
            raise EOFError
        message = decode(kinds, data)
        expected = int(isinstance(message, Announce | OpenViews))
        if flags & socket.MSG_CTRUNC and not fds:
            raise ProtocolError("the node has run out of file descriptors: raise its limit (ulimit -n)")
        if len(fds) != expected:
            raise ProtocolError(f"{type(message).__name__} must come with {expected} fds")
        yield message, fds
    finally:
        for fd in fds:
            os.close(fd)
