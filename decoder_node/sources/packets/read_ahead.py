"""Reads a camera on a thread of its own, so that it loses nothing while a channel catches up after a doze."""

import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any, Self

import av

_MAX_PACKETS, _MAX_BYTES = 1000, 1 << 25
_FULL_SECONDS = 0.05


class ReadAhead:
    """Close it before the container. `began` and `arrival` are those of the read that gave the last packet or error."""

    def __init__(self, packets: Iterator["av.Packet[Any]"]) -> None:
        self.began = self.arrival = 0.0
        self._queue: SimpleQueue[tuple[av.Packet[Any] | Exception | None, float, float]] = SimpleQueue()
        self._bytes_read = self._bytes_taken = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, args=(packets,), name="read-ahead", daemon=True)
        self._thread.start()

    def packets(self) -> Iterator["av.Packet[Any]"]:
        while True:
            item, self.began, self.arrival = self._queue.get()
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            self._bytes_taken += item.size
            yield item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the read that is under way, which the source's time-out bounds."""
        self._closing.set()
        self._thread.join()

    def _read(self, packets: Iterator["av.Packet[Any]"]) -> None:
        while not self._closing.is_set():
            if self._queue.qsize() >= _MAX_PACKETS or self._bytes_read - self._bytes_taken >= _MAX_BYTES:
                self._closing.wait(_FULL_SECONDS)
                continue
            began = time.monotonic()
            try:
                packet = next(packets, None)
            except Exception as error:  # it is raised again on the main thread
                self._queue.put((error, began, time.monotonic()))
                return
            self._queue.put((packet, began, time.monotonic()))
            if packet is None:
                return
            self._bytes_read += packet.size
