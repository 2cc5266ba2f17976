"""The lossless stream of results from the node to the `framebus run` that started it.

Each record is a msgpack array: its kind, then a map for each frame of the batch. `configured` has the serial
number of the configuration that has come into force, and comes before any frame. `rejected` has that of an edit
that has not, and the reason.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum

import msgpack
import msgspec

from infer_node.hosting import Pulse
from infer_node.notices import Notice, Rejection

_MAX_BACKLOG = 10_000
_READ_BYTES = 1 << 16


class Record(StrEnum):
    CONFIGURED = "configured"
    REJECTED = "rejected"
    ANALYSED = "analysed"
    LOST = "lost"
    STATUS = "status"
    PREVIEW = "preview"
    PULSE = "pulse"


class Feed:
    """Never blocks. A slow reader delays `then`, and so the return of slots, which holds the decoders back.

    It `relays` statuses and previews too, if `run` publishes in the node's place. `watched` is its last `Watched`.
    """

    def __init__(self, fd: int, relays: bool = False) -> None:
        os.set_blocking(fd, False)
        self._fd, self.relays = fd, relays
        self._packer, self._unpacker = msgpack.Packer(), msgpack.Unpacker()
        self.watched: frozenset[bytes] = frozenset()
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

    def report_rejection(self, rejection: Rejection) -> None:
        self.send(Record.REJECTED, [self._packer.pack(rejection.serial), self._packer.pack(rejection.reason)])

    def note_pulse(self, pulse: Pulse) -> None:
        self.relay(Record.PULSE, msgspec.msgpack.encode(pulse))

    def notices(self) -> list[Notice]:
        """Those that have come since the last call."""
        with suppress(BlockingIOError, ConnectionError):
            while data := os.read(self._fd, _READ_BYTES):
                self._unpacker.feed(data)
        return msgspec.convert(list(self._unpacker), list[Notice])

    def finish(self) -> None:
        """Waits until the last statuses are out. No slot goes back any more."""
        os.set_blocking(self._fd, True)
        with suppress(ConnectionError), open(self._fd, "wb", closefd=False) as stream:
            stream.writelines(data for data, _ in self.backlog)

    def flush(self) -> None:
        while self.backlog:
            data, then = self.backlog[0]
            try:
                del data[: os.write(self._fd, data)]
            except (BlockingIOError, ConnectionError):  # if the reader is gone, we are about to be stopped
                return
            if not data:
                self.backlog.popleft()
                then()
