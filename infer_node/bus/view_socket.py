"""The node's end of a decoder's socket for views."""

import os
import selectors
import socket
import stat
from collections.abc import Callable, Generator

from common.bus import control, views
from common.bus.protocol import Message
from common.errors import ProtocolError

_READS_PER_TURN = 64


class ViewSocket:
    """Stays registered in `selector`, with `data`, until either end closes it. A failed send calls `on_failure`."""

    def __init__(self, fd: int, selector: selectors.BaseSelector, data: object, on_failure: Callable[[], None]) -> None:
        if not stat.S_ISSOCK(os.fstat(fd).st_mode):
            raise ProtocolError("the fd for views is no socket")
        self.socket = socket.socket(fileno=os.dup(fd))
        self.socket.setblocking(False)
        self._selector, self._on_failure, self._open = selector, on_failure, True
        selector.register(self.socket, selectors.EVENT_READ, data)

    def send(self, cut: views.Cut) -> None:
        try:
            control.send(self.socket, cut)
        except OSError:  # an order that vanished would hold its frame for ever
            self._on_failure()

    def messages(self) -> Generator[tuple[Message, list[int]], None, None]:
        """Yields the waiting messages. A decoder that ends closes this socket just before its control socket."""
        try:
            for _ in range(_READS_PER_TURN):
                with control.receive(self.socket, views.TO_NODE) as received:
                    yield received
        except BlockingIOError:
            pass
        except (EOFError, OSError):
            self.close()

    def close(self) -> None:
        if self._open:
            self._selector.unregister(self.socket)
            self.socket.close()
        self._open = False
