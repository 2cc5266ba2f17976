"""The node's record of one decoder: its stage, the buffers that it announced, and which of them the node holds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from common.bus.protocol import MAX_BOXES, Announce, Free, Hello, Ready
from common.errors import ProtocolError
from common.geometry import Rect
from infer_node.bus.channels import Channel
from infer_node.memory.interface import Buffer, Pool
from infer_node.models.detections import Detections
from infer_node.stage.scheduler import ChannelQueue
from infer_node.stage.stage import Analysis


@dataclass(slots=True)
class Frame:
    """A slot on loan to the node.

    Attributes:
        since: When its present step began: the wait for a batch, or the publishing of its result.
        followers: The reused frames that wait for its detections.
        detections: In the source's pixels. None until it has a result, and if its inference failed.
    """

    connection: "Connection"
    pool: Pool
    ready: Ready
    since: float
    followers: list["Frame"] = field(default_factory=list)
    detections: Detections | None = None

    @property
    def buffer(self) -> Buffer:
        return self.pool.buffers[self.ready.slot]


class Connection:
    """`awaited` is the newest frame whose inference is still to end. Once it has, reused frames get `latest`."""

    pool: Pool
    queue: ChannelQueue[Frame]

    def __init__(self, hello: Hello, channel: Channel, analysis: Analysis, send: Callable[[Free], None]) -> None:
        self.hello, self.channel, self._send = hello, channel, send
        self._number, self._open = channel.joins, True
        self._done: list[int] = []
        self._boxes: set[tuple[int, int, int, int]] = set()
        self._attach_to(analysis, Pool(0))

    @property
    def superseded(self) -> bool:
        """Whether a later decoder has joined the channel."""
        return self._number != self.channel.joins

    def announce(self, message: Announce, fd: int) -> None:
        if message.pool < self.pool.generation:
            return
        if message.pool > self.pool.generation:
            self._require_all_returned()
            self.stage.requests.retire(self.pool)
            self.pool = Pool(message.pool)
        if message.slot in self.pool.buffers:
            raise ProtocolError(f"slot {message.slot} was announced twice")
        if message.slot >= self.queue.budget:
            raise ProtocolError(f"slot {message.slot} is beyond the budget of {self.queue.budget}")
        self.pool.buffers[message.slot] = self.stage.importer.attach(fd, message.layout)

    def borrow(self, ready: Ready, now: float) -> Frame | None:
        """Take the slot over, unless the message is a late one from an earlier pool."""
        if ready.pool < self.pool.generation:
            return None
        if ready.pool > self.pool.generation or ready.slot not in self.pool.buffers:
            raise ProtocolError(f"slot {ready.slot} of pool {ready.pool} was never announced")
        if ready.slot in self.pool.held:
            raise ProtocolError(f"slot {ready.slot} is already on loan")
        if not self.stage.importer.canvas.holds(ready.rect):
            raise ProtocolError(f"{ready.rect} lies outside the model's input")
        if (crop := ready.crop) and (crop.x + crop.width > ready.width or crop.y + crop.height > ready.height):
            raise ProtocolError(f"{crop} lies outside the frame")
        self.pool.held.add(ready.slot)
        return Frame(self, self.pool, ready, now)

    def give_back(self, frame: Frame, unused: bool = False) -> None:
        """A file with a long queue gets its slots in bunches. It then wakes less, and decodes with warm caches."""
        ready = frame.ready
        self._done.append(ready.slot)
        if self.hello.wants_boxes and frame.detections and not ready.reused:
            crop = ready.crop or Rect(0, 0, ready.width, ready.height)
            self._boxes.update(frame.detections.on_canvas(ready.rect, crop))
        if self._open and (self.queue.live or len(self._done) >= len(self.queue.waiting)):
            slots, self._done = self._done, []
            self.pool.held.difference_update(slots)
            boxes = list(self._boxes)[:MAX_BOXES] if self.hello.wants_boxes else None
            self._boxes.clear()
            self._send(Free(self.pool.generation, slots, self.channel.watched, int(unused), boxes))

    def start_previews(self) -> None:
        """A decoder learns of them with its next slot, which in a doze would cost the viewer one more key frame."""
        self.channel.watched = True
        self._send(Free(self.pool.generation, [], previews=True))

    def move_to(self, analysis: Analysis) -> None:
        """No frame is under way, so the channel's results stay in order. The decoder starts a new pool."""
        self._require_all_returned()
        self._detach()
        self._attach_to(analysis, Pool(self.pool.generation + 1))

    def close(self) -> None:
        """Frames that are in a request still get their results. Those that were waiting do not."""
        self._open = False
        self.channel.abandoned += sum(1 + len(frame.followers) for frame in self.queue.waiting)
        self._detach()

    def _attach_to(self, analysis: Analysis, pool: Pool) -> None:
        self.analysis, self.stage, self.pool = analysis, analysis.stage, pool
        self.queue = self.stage.scheduler.open(self.hello.live)
        self.awaited: Frame | None = None
        self.latest: Detections | None = None

    def _detach(self) -> None:
        self.stage.scheduler.close(self.queue)
        self.stage.requests.retire(self.pool)

    def _require_all_returned(self) -> None:
        if self.pool.held:
            raise ProtocolError("a new pool was started while slots of the old one were on loan")
