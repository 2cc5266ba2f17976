"""The node's record of one decoder: its stage, the buffers that it announced, and the frames that the node holds."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile

from msgspec import UNSET

from common.bus.protocol import MAX_BOXES, Announce, Free, Hello, Ready
from common.bus.views import max_kept
from common.errors import ProtocolError
from infer_node.bus.channel import Channel
from infer_node.memory.interface import Buffer, Pool
from infer_node.models.detections import Detections
from infer_node.stage.scheduler import ChannelQueue
from infer_node.stage.stage import Analysis
from infer_node.views.cascade import Cascade, Progress, Result

_SLOTS_FOR_CROPS = 8  # a camera's frames that may wait for their crops, beside those at the detector
_CROP_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Frame:
    """A slot on loan to the node. It holds the frame's whole view.

    Attributes:
        since: When its present step began: the wait for a batch, its further views, or the publishing of its result.
        settled: Whether the whole view's inference is over, or it needs none.
        progress: Of its further views, if it has any.
        in_flight: Whether it still counts against its queue's limit, after that inference.
        result: That of the whole view, until its further views are done. None if it failed.
    """

    connection: "Connection"
    pool: Pool
    ready: Ready
    since: float
    settled: bool
    progress: Progress | None = None
    in_flight: bool = False
    result: Result | None = None

    @property
    def buffer(self) -> Buffer:
        return self.pool.buffers[self.ready.slot]

    def settle(self, found: Detections | None, began: float, ended: float) -> None:
        """The whole view's inference ran between those times."""
        timings = self.connection.channel.timings
        timings.wait.add(began - self.since)
        timings.infer.add(ended - began)
        self.since, self.settled, self.in_flight = ended, True, True
        self.result = None if found is None else Result(found)


class Connection:
    """`frames` are those with no result yet, in order. A reused frame gets the `latest` result before it."""

    pool: Pool
    queue: ChannelQueue[Frame]
    latest: Result | None

    def __init__(self, hello: Hello, channel: Channel, analysis: Analysis, send: Callable[[Free], None]) -> None:
        self.hello, self.channel, self._send = hello, channel, send
        self._number, self._open = channel.joins, True
        self._done: list[int] = []
        self._boxes: set[tuple[int, int, int, int]] = set()
        self.frames: deque[Frame] = deque()
        self._attach_to(analysis, Pool(0))

    def announce(self, message: Announce, fd: int) -> None:
        if message.pool < self.pool.generation:
            return
        if message.pool > self.pool.generation:
            self._require_all_returned()
            self.stage.requests.retire(self.pool)
            self.pool = Pool(message.pool)
        if message.slot in self.pool.buffers:
            raise ProtocolError(f"slot {message.slot} was announced twice")
        if message.slot >= self.budget:
            raise ProtocolError(f"slot {message.slot} is beyond the budget of {self.budget}")
        self.pool.buffers[message.slot] = self.stage.importer.attach(fd, message.layout)

    def borrow(self, ready: Ready, now: float) -> None:
        """Take the slot over and queue it, unless the message is a late one from an earlier pool."""
        if ready.pool < self.pool.generation:
            return
        self._check(ready)
        self.pool.held.add(ready.slot)
        self.frames.append(frame := Frame(self, self.pool, ready, now, settled=ready.reused))
        if not ready.reused and self.cascade.send:
            frame.progress = Progress(ready, set(ready.unchanged or ()))
        if self.hello.live and self.cascade.send:
            self._limit_views(ready)
        if not ready.reused and (displaced := self.stage.scheduler.offer(self.queue, frame, now)):
            self._drop(displaced)

    def give_up_late_crops(self, now: float) -> None:
        for frame in self.frames if self.hello.live else ():
            if frame.progress and frame.progress.has_boxes and now - frame.since > _CROP_SECONDS:
                self.cascade.give_up(frame.progress)

    def take_finished(self, now: float) -> list[Frame]:
        """Moves each frame on as far as it can go. Returns those that are now to be published."""
        if self.cascade.send:
            self._advance(now)
        finished = []
        while self.frames and (frame := self.frames[0]).settled and not frame.progress:
            finished.append(self.frames.popleft())
            if frame.ready.reused:
                frame.result, frame.since = self.latest, now
            else:
                self.latest = frame.result
        if self._number == self.channel.joins:
            return finished
        self.channel.abandoned += len(finished)  # a later decoder has joined, and may be ahead of these
        return []

    def give_back(self, frame: Frame, unused: bool = False) -> None:
        """Frees the frame's slot.

        A file with a long queue gets its slots back in bunches. It then wakes less, and decodes with warm caches.
        """
        ready = frame.ready
        self._land(frame)
        self._done.append(ready.slot)
        if self.hello.wants_boxes and frame.result and not ready.reused:
            self._boxes.update(frame.result.detections.on_canvas(ready.rect, ready.part))
        if self._open and (self.queue.live or len(self._done) >= len(self.queue.waiting)):
            slots, self._done = self._done, []
            self.pool.held.difference_update(slots)
            boxes = list(self._boxes)[:MAX_BOXES] if self.hello.wants_boxes else None
            self._boxes.clear()
            self._send(Free(self.pool.generation, slots, self.channel.watched, int(unused), boxes))

    def start_previews(self) -> None:
        """Asks for previews now. Waiting for the next `Free` would cost the viewer a slow camera's next picture."""
        self.channel.watched = True
        self._send(Free(self.pool.generation, [], previews=True))

    def move_to(self, analysis: Analysis) -> None:
        """Switches to other models or another filter. Every slot must be back, so that the results stay in order."""
        self._require_all_returned()
        self._detach()
        self._attach_to(analysis, Pool(self.pool.generation + 1))

    def close(self) -> None:
        """Frames that are in a request still get their results. Those that wait, or need further views, do not."""
        self._open, waiting = False, set(self.queue.waiting)
        going_on = deque(takewhile(lambda frame: not frame.progress and frame not in waiting, self.frames))
        self.channel.abandoned += len(self.frames) - len(going_on)
        self.frames = going_on
        self._detach()

    def _check(self, ready: Ready) -> None:
        if ready.pool > self.pool.generation or ready.slot not in self.pool.buffers:
            raise ProtocolError(f"slot {ready.slot} of pool {ready.pool} was never announced")
        if ready.slot in self.pool.held:
            raise ProtocolError(f"slot {ready.slot} is already on loan")
        if not self.stage.importer.canvas.holds(ready.rect):
            raise ProtocolError(f"{ready.rect} lies outside the model's input")
        for part in (ready.crop, *(ready.tiles or ())):
            if part and not part.fits_in(ready.width, ready.height):
                raise ProtocolError(f"{part} lies outside the frame")
        if ready.kept is not UNSET and not self.cascade.send:
            raise ProtocolError("a picture is kept, and there is no socket for its views")

    def _limit_views(self, ready: Ready) -> None:
        """Limits a camera's frames in flight, counting their tiles. When slots run short, gives up the oldest crops."""
        room = min(self.budget, max_kept(ready.width, ready.height, live=True))
        if not ready.reused:
            share = max(2, (self.queue.budget - 2) // (1 + len(ready.tiles or ())))
            self.queue.flight_limit = max(self.queue.in_flight, min(share, self.queue.budget - 2, room - 2))
        oldest = self.frames[0].progress
        if oldest and oldest.has_boxes and len(self.pool.held) >= room - 1:
            self.cascade.give_up(oldest)

    def _drop(self, displaced: Frame) -> None:
        """Drops a frame, with the reused frames that would have got its result. The next inherits its changed tiles."""
        place = self.frames.index(displaced)
        followers = takewhile(lambda frame: frame.ready.reused, islice(self.frames, place + 1, None))
        for frame in [displaced, *followers]:
            del self.frames[place]
            self.channel.replaced += 1
            self.give_back(frame, unused=True)
        if displaced.progress and (successor := self.frames[place].progress):
            successor.unchanged &= displaced.progress.unchanged

    def _advance(self, now: float) -> None:
        for frame in self.frames:
            if not frame.settled:
                break
            if not (progress := frame.progress):
                continue
            had_boxes, done = progress.has_boxes, self.cascade.advance(progress, frame.result)
            if done or progress.has_boxes > had_boxes:
                self.channel.timings.infer.add(max(0.0, now - frame.since), frames=0)
                frame.since = now
            if done:
                frame.result, frame.progress = progress.result, None
            elif progress.has_boxes:
                self._land(frame)
        self.cascade.send_orders()

    def _land(self, frame: Frame) -> None:
        """Stops counting the frame against its queue's limit of frames in flight."""
        if frame.in_flight:
            self.stage.scheduler.landed(self.queue)
        frame.in_flight = False

    def _attach_to(self, analysis: Analysis, pool: Pool) -> None:
        self.analysis, self.stage, self.pool = analysis, analysis.stage, pool
        self.queue = self.stage.scheduler.open(self.hello.live)
        self.budget = self.queue.budget + _SLOTS_FOR_CROPS * bool(self.hello.live and analysis.secondary)
        self.cascade = Cascade(analysis, self.hello.live, self)
        self.latest = None

    def _detach(self) -> None:
        self.cascade.close()
        self.stage.scheduler.close(self.queue)
        self.stage.requests.retire(self.pool)

    def _require_all_returned(self) -> None:
        if self.pool.held:
            raise ProtocolError("a new pool was started while slots of the old one were on loan")
