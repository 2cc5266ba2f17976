"""Which frames make the next batch, and when it leaves. No sockets, no clock and no OpenVINO."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from common.bus.protocol import MAX_SLOTS

F = TypeVar("F")

_READ_AHEAD = 16  # frames that a file may queue beyond those that fill every request


@dataclass(eq=False)
class ChannelQueue(Generic[F]):
    """One connection's queue. A frame is in flight from the start of its batch until `landed` is called.

    `claims` says whether the queue counts towards its stage's share of the device. Queues of views do not.
    """

    live: bool
    budget: int
    flight_limit: int
    claims: bool = True
    in_flight: int = 0
    waiting: deque[F] = field(default_factory=deque)
    deadlines: deque[float] = field(default_factory=deque)

    @property
    def available(self) -> int:
        return min(len(self.waiting), self.flight_limit - self.in_flight)


class Scheduler(Generic[F]):
    """One stage's queues. `allowed` is how many of its `requests` it may have running, which `share_device` sets.

    With `short_sizes`, a short batch is cut to the largest of them that it fills, and the rest follows in others.
    """

    def __init__(self, batch_size: int, requests: int, batch_wait: float, short_sizes: Sequence[int] = ()) -> None:
        self.batch_size, self.requests, self._batch_wait = batch_size, requests, batch_wait
        self._short_sizes = short_sizes
        self.allowed, self._running, self.channels, self.queues = requests, 0, 0, 0
        self._turns: deque[ChannelQueue[F]] = deque()  # the queues that have frames waiting

    def budget(self, live: bool) -> int:
        """How many slots a channel gets."""
        if live:  # enough to fill a batch or to reach every request, one waiting and one being written
            return max(self.batch_size, self.requests) + 2
        return min(MAX_SLOTS, self.batch_size * self.requests + max(self.batch_size, _READ_AHEAD))

    def open(self, live: bool) -> ChannelQueue[F]:
        self.channels, self.queues = self.channels + 1, self.queues + 1
        budget = self.budget(live)
        return ChannelQueue(live, budget, budget - 2 if live else budget)

    def open_for_views(self, budget: int) -> ChannelQueue[F]:
        self.queues += 1
        return ChannelQueue(False, budget, budget, claims=False)

    def close(self, queue: ChannelQueue[F]) -> None:
        """Forget the queue and its waiting frames."""
        self.channels, self.queues = self.channels - queue.claims, self.queues - 1
        if queue.waiting:
            self._turns.remove(queue)
        queue.waiting.clear()
        queue.deadlines.clear()

    def demand(self) -> float:
        """The part of its requests that it could keep busy just now."""
        batches = math.ceil(sum(queue.available for queue in self._turns) / self.batch_size)
        return min(1, (self._running + batches) / self.requests)

    def offer(self, queue: ChannelQueue[F], frame: F, now: float) -> F | None:
        """Queue a frame. Return the older one that it displaced, whose deadline and turn it inherits."""
        if not queue.waiting:
            self._turns.append(queue)
        stuck = self._running >= self.allowed or queue.available < len(queue.waiting)
        displaced = queue.waiting.popleft() if queue.live and queue.waiting and stuck else None
        queue.waiting.append(frame)
        if displaced is None:
            queue.deadlines.append(now + self._batch_wait)
        return displaced

    def withdraw(self, queue: ChannelQueue[F], unwanted: Callable[[F], bool]) -> list[F]:
        """Take waiting frames out again."""
        if gone := list(filter(unwanted, queue.waiting)):
            staying = [pair for pair in zip(queue.waiting, queue.deadlines, strict=True) if not unwanted(pair[0])]
            queue.waiting, queue.deadlines = deque(frame for frame, _ in staying), deque(due for _, due in staying)
            if not staying:
                self._turns.remove(queue)
        return gone

    def due(self) -> float:
        """When the next batch may leave: at once if it is full, and never if it has no frame or no request."""
        due, count = float("inf"), 0
        for queue in self._turns if self._running < self.allowed else ():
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
        size, passed_over = self._next_size(), []
        while self._turns and len(batch) < size:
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
        self._running += 1
        return batch

    def request_finished(self) -> None:
        self._running -= 1

    def landed(self, queue: ChannelQueue[F]) -> None:
        queue.in_flight -= 1

    def _next_size(self) -> int:
        if not self._short_sizes:
            return self.batch_size
        available = sum(queue.available for queue in self._turns)
        return max((size for size in (*self._short_sizes, self.batch_size) if size <= available), default=available)


def share_device(schedulers: Sequence[Scheduler[Any]]) -> None:
    """Limit each stage's running requests, so that together they load the device as one stage would.

    A stage has a right to a share in proportion to its channels, and may also use what the others do not need.
    So a secondary model, which has none, gives way to the detectors.
    Each always gets one request, so it never waits for another model's inference to end.
    """
    if len(schedulers) == 1:
        schedulers[0].allowed = schedulers[0].requests
        return
    channels = sum(scheduler.channels for scheduler in schedulers) or 1
    taken = [min(scheduler.demand(), scheduler.channels / channels) for scheduler in schedulers]
    for scheduler, own in zip(schedulers, taken, strict=True):
        left_by_others = 1 - (sum(taken) - own)
        scheduler.allowed = max(1, round(scheduler.requests * left_by_others))
