"""Messages that wait for the tracker. Channels share its time equally, so a crowded camera delays only itself."""

import heapq
from collections import deque
from dataclasses import dataclass, field

from framebus import Detection, Frame, Preview
from framebus.messages import Message

MAX_WEIGHT = 10_000  # of one channel's queue: 500 frames of 10 objects, or 19 of 500
_NUMBERS_AN_OBJECT = 64  # so many of an embedding, keypoints or a mask weigh as much as one


@dataclass
class _Lane:
    messages: deque[Message] = field(default_factory=deque)
    weight: int = 0


class FairQueue:
    """Start-time fair queueing. A message's weight stands for both its memory and the work that it makes."""

    def __init__(self) -> None:
        self._lanes: dict[str, _Lane] = {}
        self._turns: list[tuple[int, str]] = []
        self._work = 0

    def __bool__(self) -> bool:
        return bool(self._turns)

    def put(self, message: Message) -> None:
        if message.channel not in self._lanes:
            self._lanes[message.channel] = _Lane()
            heapq.heappush(self._turns, (self._work, message.channel))
        lane = self._lanes[message.channel]
        lane.messages.append(message)
        lane.weight += _weight(message)

    def is_full(self, channel: str) -> bool:
        return (lane := self._lanes.get(channel)) is not None and lane.weight > MAX_WEIGHT and len(lane.messages) > 1

    def shed(self, channel: str) -> None:
        """Drops the oldest messages of a full queue. A status is repeated, so that may go too."""
        while self.is_full(channel):
            lane = self._lanes[channel]
            lane.weight -= _weight(lane.messages.popleft())

    def take(self) -> Message | None:
        """A channel that has just been served keeps its turn even when it is empty, so it cannot jump the queue."""
        while self._turns:
            self._work, channel = heapq.heappop(self._turns)
            if (lane := self._lanes[channel]).messages:
                weight = _weight(message := lane.messages.popleft())
                lane.weight -= weight
                heapq.heappush(self._turns, (self._work + weight, channel))
                return message
            del self._lanes[channel]
        return None


def _weight(message: Message) -> int:
    if not isinstance(message, Frame):
        return 10 + 50 * isinstance(message, Preview)
    return 10 + len(message.objects) + sum(map(_numbers_in, message.objects)) // _NUMBERS_AN_OBJECT


def _numbers_in(item: Detection) -> int:
    return len(item.embedding or ()) + 3 * len(item.keypoints or ()) + len(item.mask.counts if item.mask else ())
