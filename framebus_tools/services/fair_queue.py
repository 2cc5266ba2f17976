"""Messages that wait for the tracker. Channels share its time equally, so a crowded camera delays only itself."""

import heapq
from collections import deque
from dataclasses import dataclass, field

from framebus import Detection, Frame, Preview
from framebus.messages import Message

MAX_WEIGHT = 10_000  # of one channel's queue: 500 frames of 10 objects, or 19 of 500
_NUMBERS_PER_OBJECT = 64  # this many numbers of an embedding, keypoints or a mask weigh as much as one object


@dataclass
class _ChannelQueue:
    messages: deque[Message] = field(default_factory=deque)
    weight: int = 0


class FairQueue:
    """Start-time fair queueing. A message's weight stands for both its memory and the work that it makes."""

    def __init__(self) -> None:
        self._queues: dict[str, _ChannelQueue] = {}
        self._turns: list[tuple[int, str]] = []
        self._work = 0

    def __bool__(self) -> bool:
        return bool(self._turns)

    def put(self, message: Message) -> None:
        if message.channel not in self._queues:
            self._queues[message.channel] = _ChannelQueue()
            heapq.heappush(self._turns, (self._work, message.channel))
        queue = self._queues[message.channel]
        queue.messages.append(message)
        queue.weight += _weight(message)

    def is_full(self, channel: str) -> bool:
        queue = self._queues.get(channel)
        return queue is not None and queue.weight > MAX_WEIGHT and len(queue.messages) > 1

    def shed(self, channel: str) -> None:
        """Drops the oldest messages of a full queue. A status is repeated, so that may go too."""
        while self.is_full(channel):
            queue = self._queues[channel]
            queue.weight -= _weight(queue.messages.popleft())

    def take(self) -> Message | None:
        """A channel that has just been served keeps its turn even when it is empty, so it cannot jump the queue."""
        while self._turns:
            self._work, channel = heapq.heappop(self._turns)
            if (queue := self._queues[channel]).messages:
                weight = _weight(message := queue.messages.popleft())
                queue.weight -= weight
                heapq.heappush(self._turns, (self._work + weight, channel))
                return message
            del self._queues[channel]
        return None


def _weight(message: Message) -> int:
    if not isinstance(message, Frame):
        return 10 + 50 * isinstance(message, Preview)
    return 10 + len(message.objects) + sum(map(_numbers_in, message.objects)) // _NUMBERS_PER_OBJECT


def _numbers_in(item: Detection) -> int:
    return len(item.embedding or ()) + 3 * len(item.keypoints or ()) + len(item.mask.counts if item.mask else ())
