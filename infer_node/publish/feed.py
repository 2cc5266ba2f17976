"""The lossless stream of results from the node to the `framebus run` that started it.

Each record is a msgpack array: its kind, then a map for each frame of the batch. `configured` has the serial
number of the configuration that has come into force, and comes before any frame.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from enum import StrEnum

import msgpack

_MAX_BACKLOG = 10_000


class Record(StrEnum):
    CONFIGURED = "configured"
    ANALYSED = "analysed"
    LOST = "lost"
    STATUS = "status"
    PREVIEW = "preview"


class Feed:
    """Never blocks. A slow reader delays `then`, and so the return of slots, which holds the decoders back.

    It `relays` statuses and previews too, if `run` publishes in the node's place.
    """

    def __init__(self, fd: int, relays: bool = False) -> None:
        os.set_blocking(fd, False)
        self._fd, self.relays = fd, relays
        self._packer = msgpack.Packer()
        self.backlog: deque[tuple[bytearray, Callable[[], None]]] = deque()

    def fileno(self) -> int:
        return self._fd

    def send(self, kind: Record, payloads: Sequence[bytes] = (), then: Callable[[], None] = lambda: None) -> None:
        head = self._packer.pack_array_header(1 + len(payloads)) + self._packer.pack(kind.value)
        self.backlog.append((bytearray().join([head, *payloads]), then))
        self.flush()

    def relay(self, kind: Record, payload: bytes) -> None:
        """Nothing holds statuses back, so they are dropped if the reader has stopped."""
        if self.relays and len(self.backlog) < _MAX_BACKLOG:
            self.send(kind, [payload])

    def report_configuration(self, serial: int) -> None:
        self.send(Record.CONFIGURED, [self._packer.pack(serial)])

    def flush(self) -> None:
        while self.backlog:
            data, then = self.backlog[0]
            try:
                del data[: os.write(self._fd, data)]
            except (BlockingIOError, BrokenPipeError):  # if the reader is gone, we are about to be stopped
                return
            if not data:
                self.backlog.popleft()
                then()
