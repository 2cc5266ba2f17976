"""The kernel's view of a ZeroMQ socket's connections. ZeroMQ does not say what has reached a subscriber."""

import fcntl
import os
import socket
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def held_open(endpoint: str) -> Iterator[list[socket.socket]]:
    """Duplicates of this process's connections on a bound endpoint. They outlast ZeroMQ's own."""
    with ExitStack() as stack:
        found = []
        for fd in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):  # closed meanwhile, or not a connected socket
                if os.readlink(f"/proc/self/fd/{fd}").startswith("socket:"):
                    with socket.socket(fileno=os.dup(fd)) as connection:
                        if _is_on(connection, endpoint):
                            found.append(stack.enter_context(connection.dup()))
        yield found


def undelivered_bytes(connection: socket.socket) -> int:
    """The bytes that were sent, and that the peer has not yet taken. 0 if the peer has disconnected."""
    try:
        connection.getpeername()
        return int.from_bytes(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    except OSError:
        return 0


def _is_on(connection: socket.socket, endpoint: str) -> bool:
    connection.getpeername()
    name = connection.getsockname()
    if connection.family == socket.AF_UNIX:
        return endpoint == "ipc://" + os.fsdecode(name).replace("\0", "@")
    return endpoint.startswith("tcp://") and endpoint.endswith(f":{name[1]}")
