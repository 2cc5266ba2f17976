"""One channel's views for one stage: ordered from the decoder, cut into a slot, queued, inferred."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from common.bus.protocol import Announce
from common.bus.views import Order, Piece
from common.errors import ProtocolError
from common.geometry import Rect
from infer_node.memory.interface import Buffer, Pool
from infer_node.stage.scheduler import ChannelQueue
from infer_node.stage.stage import Stage

_MAX_SLOTS = 64


@dataclass(slots=True, eq=False)
class View:
    """`region` of a kept picture fills `rect` of the canvas. Frames that would get the same result share one view.

    Once it is `settled`, nobody waits for it. It then has a `result`, unless it failed or was given up.
    """

    lane: "Lane"
    picture: int
    region: Rect
    rect: Rect | None = None
    slot: int = -1
    settled: bool = False
    result: Any = None

    @property
    def pool(self) -> Pool:
        return self.lane.pool

    @property
    def buffer(self) -> Buffer:
        return self.lane.pool.buffers[self.slot]

    @property
    def has_failed(self) -> bool:
        return self.settled and self.result is None


class Lane:
    """Its slots are its own, so views that wait for one stage never hold up another. `owner` is its connection.

    A camera's crops go `newest_first`. Under overload the oldest would be given up while they are inferred.
    """

    def __init__(self, stage: Stage[Any], owner: Any, order: Callable[[list[Order]], None], newest_first: bool) -> None:
        self.stage, self.owner, self._order, self._newest_first = stage, owner, order, newest_first
        self.pool, self.budget = Pool(0), min(_MAX_SLOTS, stage.scheduler.budget(live=False))
        self.queue: ChannelQueue[View] = stage.scheduler.open_for_views(self.budget)
        self._spare = list(reversed(range(self.budget)))  # the last is used first, so the pool grows only on demand
        self._wanted: deque[View] = deque()
        self._ordered: dict[int, View] = {}

    def ask(self, picture: int, region: Rect) -> View:
        self._wanted.append(view := View(self, picture, region))
        return view

    def send_orders(self) -> None:
        """While many views are wanted, slots are gathered first. That saves messages, and the decoder's wake-ups."""
        if not self._wanted or len(self._spare) < min(len(self._wanted), self.budget // 2):
            return
        orders, self._wanted = [], self._prioritised(self._wanted)
        while self._wanted and self._spare:
            view = self._wanted.popleft()
            view.slot = self._spare.pop()
            self._ordered[view.slot] = view
            orders.append(Order(view.slot, view.picture, view.region))
        self._order(orders)

    def announce(self, message: Announce, fd: int) -> None:
        if message.slot not in self._ordered or message.slot in self.pool.buffers:
            raise ProtocolError(f"slot {message.slot} for views was announced twice, or with no order")
        self.pool.buffers[message.slot] = self.stage.importer.attach(fd, message.layout)

    def receive(self, pieces: Iterable[Piece], now: float) -> None:
        for piece in pieces:
            self._queue(piece, now)
        self.queue.waiting = self._prioritised(self.queue.waiting)

    def finish(self, view: View, result: Any) -> None:
        """Takes the result of the view's inference, and frees its slot."""
        view.result = result
        self.stage.scheduler.landed(self.queue)
        self._settle(view)

    def cancel(self, views: set[View]) -> None:
        """Cancels these views. Those already in a request go on, since a later frame can reuse their results."""
        for view in views.intersection([*self._wanted, *self._ordered.values()]):
            view.settled = True
        self._wanted = deque(view for view in self._wanted if not view.settled)
        for view in self.stage.scheduler.withdraw(self.queue, views.__contains__):
            self._settle(view)

    def close(self) -> None:
        self._wanted.clear()
        self.stage.scheduler.close(self.queue)
        self.stage.requests.retire(self.pool)

    def _queue(self, piece: Piece, now: float) -> None:
        if (view := self._ordered.pop(piece.slot, None)) is None:
            raise ProtocolError(f"slot {piece.slot} for views was not ordered")
        if view.settled or piece.rect is None:
            self._settle(view)
            return
        if piece.slot not in self.pool.buffers or not self.stage.importer.canvas.holds(piece.rect):
            raise ProtocolError(f"slot {piece.slot} for views was never announced, or does not hold {piece.rect}")
        view.rect = piece.rect
        self.stage.scheduler.offer(self.queue, view, now)

    def _prioritised(self, views: deque[View]) -> deque[View]:
        return deque(sorted(views, key=lambda view: -view.picture)) if self._newest_first else views

    def _settle(self, view: View) -> None:
        view.settled = True
        self._spare.append(view.slot)
