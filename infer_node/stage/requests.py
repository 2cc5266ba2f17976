"""The request pool: a free queue, a busy queue, and a thread that waits on the busy ones in order."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from common.process.clock import Stopwatch
from infer_node.memory.interface import Buffer, Pool
from infer_node.models.network import Outputs


class InSlot(Protocol):
    """What the pool needs of a frame."""

    @property
    def pool(self) -> Pool: ...

    @property
    def buffer(self) -> Buffer: ...


F = TypeVar("F", bound=InSlot)


class Request(Protocol):
    """One batch at a time on the device. A failure is a `RuntimeError`."""

    def start(self, buffers: Sequence[Buffer]) -> None: ...

    def wait(self) -> Outputs:
        """Block until it is done. The outputs are valid until the next start."""

    def forget(self) -> None:
        """Let go of every buffer that it was given."""


@dataclass
class Batch(Generic[F]):
    """`results` are for whoever reads the outputs: one for each frame, unless the batch has failed."""

    request: Request
    frames: list[F]
    outputs: Outputs = field(default_factory=list)
    error: str | None = None
    began: float = field(default_factory=time.monotonic)
    ended: float = 0.0
    results: list[Any] = field(default_factory=list)

    def outcomes(self) -> Iterator[tuple[F, Any]]:
        return zip(self.frames, self.results or [None] * len(self.frames), strict=True)


class RequestPool(Generic[F]):
    """Readable when a batch has finished. Batches come out in the order in which they went in.

    A failed inference skips OpenVINO's callback, so completion is learnt from `wait` instead.
    If `read_ahead` is set, the waiting thread calls it for each finished batch.
    """

    def __init__(self, requests: Sequence[Request]) -> None:
        self._free, self.size = deque(requests), len(requests)
        self._busy: SimpleQueue[Batch[F] | None] = SimpleQueue()
        self._finished: deque[Batch[F]] = deque()
        self._seen: dict[Request, set[Pool]] = {request: set() for request in requests}
        self._retiring: set[Pool] = set()
        self._waiting = Stopwatch()
        self.read_ahead: Callable[[Batch[F]], None] | None = None
        self._wake = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._waiter = threading.Thread(target=self._wait_in_order, name="waiter", daemon=True)
        self._waiter.start()

    @property
    def busy(self) -> int:
        return self.size - len(self._free)

    def fileno(self) -> int:
        return self._wake

    def submit(self, frames: list[F]) -> None:
        batch = Batch(self._free.popleft(), frames)
        self._seen[batch.request].update(frame.pool for frame in frames)
        _start(batch)
        self._busy.put(batch)

    def finished(self) -> Iterator[Batch[F]]:
        """Yield each finished batch. Its request is free once the caller comes back for the next."""
        with suppress(BlockingIOError):
            os.eventfd_read(self._wake)
        while self._finished:
            batch = self._finished.popleft()
            yield batch
            self._free.append(batch.request)
            if self._retiring:
                self._sweep()

    def retire(self, pool: Pool) -> None:
        """Close the pool's buffers as soon as no request refers to them.

        An idle request keeps its last tensors. VA reuses the id of a destroyed surface and OpenVINO caches
        by id, so freeing any sooner would silently serve a restarted camera the old one's pixels.
        """
        self._retiring.add(pool)
        self._sweep()

    def stuck_for(self) -> float:
        return self._waiting.seconds

    def close(self) -> None:
        self._busy.put(None)
        self._waiter.join()
        self.read_ahead = None
        self._free = deque(self._seen)
        self._sweep()
        os.close(self._wake)

    def _sweep(self) -> None:
        for request in self._free:
            if self._seen[request] & self._retiring:
                request.forget()
                self._seen[request].clear()
        for pool in self._retiring.difference(*self._seen.values()):
            self._retiring.remove(pool)
            pool.close()

    def _wait_in_order(self) -> None:
        while batch := self._busy.get():
            with self._waiting:
                _wait(batch)
                if batch.error is not None:
                    _start(batch)
                    _wait(batch)
            batch.ended = time.monotonic()
            if self.read_ahead:
                self.read_ahead(batch)
            self._finished.append(batch)
            del batch  # or it would keep its decoders' stages in memory
            os.eventfd_write(self._wake, 1)


def _start(batch: Batch[F]) -> None:
    try:
        batch.request.start([frame.buffer for frame in batch.frames])
        batch.error = None
    except RuntimeError as error:
        batch.error = str(error)


def _wait(batch: Batch[F]) -> None:
    try:
        if batch.error is None:
            batch.outputs = batch.request.wait()
    except RuntimeError as error:
        batch.error = str(error)
