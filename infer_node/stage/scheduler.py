"""Which frames make the next batch, and when it leaves. No sockets, no clock and no OpenVINO."""

from collections import deque
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from common.bus.protocol import MAX_SLOTS

F = TypeVar("F")

_READ_AHEAD = 16  # frames that a file may queue beyond those that fill every request


@dataclass(eq=False)
class ChannelQueue(Generic[F]):
    """One connection's queue. A frame is in flight from its batch's start until its slot goes back."""

    live: bool
    budget: int
    flight_limit: int
    in_flight: int = 0
    waiting: deque[F] = field(default_factory=deque)
    deadlines: deque[float] = field(default_factory=deque)

    @property
    def available(self) -> int:
        return min(len(self.waiting), self.flight_limit - self.in_flight)


class Scheduler(Generic[F]):
    def __init__(self, batch_size: int, requests: int, batch_wait: float) -> None:
        self.batch_size, self._requests, self._batch_wait = batch_size, requests, batch_wait
        self._free_requests = requests
        self._turns: deque[ChannelQueue[F]] = deque()  # the queues that have frames waiting

    def open(self, live: bool) -> ChannelQueue[F]:
        if live:  # enough to fill a batch or to reach every request, one waiting and one being written
            limit = max(self.batch_size, self._requests)
            return ChannelQueue(live, limit + 2, limit)
        budget = min(MAX_SLOTS, self.batch_size * self._requests + max(self.batch_size, _READ_AHEAD))
        return ChannelQueue(live, budget, budget)

    def close(self, queue: ChannelQueue[F]) -> int:
        """Forget the queue's waiting frames, and return how many there were."""
        count = len(queue.waiting)
        if count:
            self._turns.remove(queue)
        queue.waiting.clear()
        queue.deadlines.clear()
        return count

    def offer(self, queue: ChannelQueue[F], frame: F, now: float) -> F | None:
        """Queue a frame. Return the older one that it displaced, whose deadline and turn stay behind."""
        if not queue.waiting:
            self._turns.append(queue)
        stuck = not self._free_requests or queue.available < len(queue.waiting)
        displaced = queue.waiting.popleft() if queue.live and queue.waiting and stuck else None
        queue.waiting.append(frame)
        if displaced is None:
            queue.deadlines.append(now + self._batch_wait)
        return displaced

    def due(self) -> float:
        """When the next batch may leave: at once if it is full, and never if it has no frame or no request."""
        due, count = float("inf"), 0
        for queue in self._turns if self._free_requests else ():
            if available := queue.available:
                due, count = min(due, queue.deadlines[0]), count + available
                if count >= self.batch_size:
                    return float("-inf")
        return due

    def take(self, now: float) -> list[F]:
        """The batch that is due, if any: one frame from each queue in turn. It occupies a request."""
        if self.due() > now:
            return []
        batch: list[F] = []
        passed_over = []
        while self._turns and len(batch) < self.batch_size:
            queue = self._turns.popleft()
            if not queue.available:
                passed_over.append(queue)
                continue
            batch.append(queue.waiting.popleft())
            queue.deadlines.popleft()
            queue.in_flight += 1
            if queue.waiting:
                self._turns.append(queue)
        self._turns.extendleft(reversed(passed_over))
        self._free_requests -= 1
        return batch

    def request_finished(self) -> None:
        self._free_requests += 1

    def slot_returned(self, queue: ChannelQueue[F]) -> None:
        queue.in_flight -= 1
