"""The lossless stream of results from the node to the `framebus run` that started it.

Each record is a msgpack array: its kind, then a map for each frame of the batch. `configured` has the serial
number of the configuration that has come into force, and is the first record.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from enum import StrEnum

import msgpack


class Record(StrEnum):
    CONFIGURED = "configured"
    ANALYSED = "analysed"
    LOST = "lost"


class Feed:
    """Never blocks. A slow reader delays `then`, and so the return of slots, which holds the decoders back."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._packer = msgpack.Packer()
        self.backlog: deque[tuple[bytearray, Callable[[], None]]] = deque()

    def fileno(self) -> int:
        return self._fd

    def send(self, kind: Record, payloads: Sequence[bytes] = (), then: Callable[[], None] = lambda: None) -> None:
        head = self._packer.pack_array_header(1 + len(payloads)) + self._packer.pack(kind.value)
        self.backlog.append((bytearray().join([head, *payloads]), then))
        self.flush()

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
