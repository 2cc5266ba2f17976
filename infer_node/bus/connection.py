"""The node's account of one decoder: which buffers it announced, and which of them the node holds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from common.bus.protocol import Announce, Free, Ready
from common.errors import ProtocolError
from infer_node.bus.channels import Channel
from infer_node.memory import Buffer, Memory
from infer_node.models.detections import Selection
from infer_node.stage.scheduler import ChannelQueue


@dataclass(eq=False)
class Pool:
    """One generation of a decoder's buffers, by slot."""

    generation: int
    buffers: dict[int, Buffer] = field(default_factory=dict)
    held: set[int] = field(default_factory=set)

    def close(self) -> None:
        while self.buffers:
            self.buffers.popitem()[1].close()


@dataclass(slots=True)
class Frame:
    """A slot on loan to the node. `followers` are the reused frames that wait for its objects."""

    connection: "Connection"
    pool: Pool
    ready: Ready
    followers: list["Frame"] = field(default_factory=list)

    @property
    def buffer(self) -> Buffer:
        return self.pool.buffers[self.ready.slot]


@dataclass(eq=False)
class Connection:
    channel: Channel
    queue: ChannelQueue[Frame]
    memory: Memory
    send: Callable[[Free], None]
    retire: Callable[[Pool], None]
    selection: Selection
    pool: Pool = field(default_factory=lambda: Pool(0))
    open: bool = True
    awaited: Frame | None = None  # the latest frame for the model, until its result is out
    objects: list[dict[str, object]] | None = None  # the latest result, unless that failed
    _done: list[int] = field(default_factory=list)

    def announce(self, message: Announce, fd: int) -> None:
        if message.pool < self.pool.generation:
            return
        if message.pool > self.pool.generation:
            if self.pool.held:
                raise ProtocolError("a new pool was announced while slots of the old one were on loan")
            self.retire(self.pool)
            self.pool = Pool(message.pool)
        if message.slot in self.pool.buffers:
            raise ProtocolError(f"slot {message.slot} was announced twice")
        if message.slot >= self.queue.budget:
            raise ProtocolError(f"slot {message.slot} is beyond the budget of {self.queue.budget}")
        self.pool.buffers[message.slot] = self.memory.attach(fd, message.layout)

    def borrow(self, ready: Ready) -> Frame | None:
        """Take the slot over, unless the message is a straggler from an earlier pool."""
        if ready.pool < self.pool.generation:
            return None
        if ready.pool > self.pool.generation or ready.slot not in self.pool.buffers:
            raise ProtocolError(f"slot {ready.slot} of pool {ready.pool} was never announced")
        if ready.slot in self.pool.held:
            raise ProtocolError(f"slot {ready.slot} is already on loan")
        if not self.memory.canvas.holds(ready.rect):
            raise ProtocolError(f"{ready.rect} lies outside the model's input")
        if (part := ready.region) and (part.x + part.width > ready.width or part.y + part.height > ready.height):
            raise ProtocolError(f"{part} lies outside the frame")
        self.pool.held.add(ready.slot)
        return Frame(self, self.pool, ready)

    def give_back(self, frame: Frame, unused: bool = False) -> None:
        """A file with a long queue gets its slots in bunches. It then wakes less, and decodes with warm caches."""
        self._done.append(frame.ready.slot)
        if self.open and (self.queue.live or len(self._done) >= len(self.queue.waiting)):
            slots, self._done = self._done, []
            self.pool.held.difference_update(slots)
            self.send(Free(self.pool.generation, slots, self.channel.watched, int(unused)))

    def close(self) -> None:
        self.open = False
        self.retire(self.pool)
