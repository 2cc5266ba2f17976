"""What follows a frame's whole view: its tiles, their merging, and then its objects' crops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import UNSET

from common.bus.protocol import Announce, Ready
from common.bus.views import TILES, Cut, Order, Pieces
from common.errors import ProtocolError
from common.geometry import Rect
from infer_node.models.classifiers.classifier import Answer
from infer_node.models.detections import Detections
from infer_node.stage.stage import Analysis
from infer_node.views.crops import Crops
from infer_node.views.lane import Lane, View
from infer_node.views.merging import merge_tiles


@dataclass(slots=True)
class Result:
    """A frame's objects, in the source's pixels. Each of the `answers` is for the object with that index."""

    detections: Detections
    answers: Iterable[tuple[int, Answer]] = ()
    unanswered: int = 0


@dataclass(slots=True, eq=False)
class Progress:
    """How far one frame has come.

    Attributes:
        unchanged: The tiles that look as they did in the last frame that the node has taken on.
        waiting: The views that its present step still waits for.
        has_boxes: Whether only crops are left.
        result: None if any of it failed.
    """

    ready: Ready
    unchanged: set[int]
    steps: Iterator[list[View]] | None = None
    waiting: list[View] = field(default_factory=list)
    has_boxes: bool = False
    result: Result | None = None


class Cascade:
    """Orders and gathers one connection's tiles and crops. `send` is set once the decoder has opened its socket."""

    def __init__(self, analysis: Analysis, live: bool, owner: Any) -> None:
        self._analysis, self._live = analysis, live
        self.send: Callable[[Cut], None] | None = None
        self.lanes = [
            Lane(stage, owner, partial(self._order, index), live and index != TILES)
            for index, stage in enumerate(analysis.stages)
        ]
        self._crops = [Crops(secondary, live) for secondary in analysis.secondary]
        self._tiles: dict[Rect, View] = {}

    def advance(self, frame: Progress, whole: Result | None) -> bool:
        """Moves a frame on, and returns whether it is done. Call it for a channel's frames in their order.

        `whole` is the result of the frame's whole view.
        """
        frame.steps = frame.steps or self._steps(frame, whole)
        while True:
            while frame.waiting and frame.waiting[-1].settled:
                frame.waiting.pop()
            if frame.waiting:
                return False
            if (views := next(frame.steps, None)) is None:
                return True
            frame.waiting = views

    def give_up(self, frame: Progress) -> None:
        """Cancels the crops that the frame still waits for, so that it is published without their answers."""
        views, frame.waiting = set(frame.waiting), []
        for lane in self.lanes[TILES + 1 :]:
            lane.cancel(views)

    def send_orders(self) -> None:
        for lane in self.lanes:
            lane.send_orders()

    def announce(self, message: Announce, fd: int) -> None:
        self._lane(message.pool).announce(message, fd)

    def receive(self, message: Pieces, now: float) -> None:
        self._lane(message.stage).receive(message.pieces, now)

    def close(self) -> None:
        self.send = None
        for lane in self.lanes:
            lane.close()

    def _steps(self, frame: Progress, whole: Result | None) -> Iterator[list[View]]:
        """Each `yield` waits until those views are settled."""
        ready, settings = frame.ready, self._analysis.settings
        if whole is None:
            self._tiles = {}  # the next frame's `unchanged` refer to this one's
            return
        found = whole.detections
        if ready.tiles and ready.kept is not UNSET:
            tiles = self._tile_views(ready.kept, ready.tiles, frame.unchanged)
            yield tiles.copy()
            if any(tile.has_failed for tile in tiles):
                return
            found = merge_tiles(found, [(tile.region, tile.result) for tile in tiles], ready.part, settings.max_objects)
            found = found.outside(settings.ignore, ready.width, ready.height)
        frame.has_boxes = True
        if ready.kept is UNSET:  # NVDEC still scales, just after an edit
            frame.result = Result(found, unanswered=sum(len(crops.choose(found)) for crops in self._crops))
            return
        views = [
            pair
            for crops, lane in zip(self._crops, self.lanes[TILES + 1 :], strict=True)
            for pair in crops.views(found, ready.epoch, ready.pts, partial(lane.ask, ready.kept)).items()
        ]
        yield [view for _, view in views]
        answers = [(index, view.result) for index, view in views if view.result is not None]
        if self._live or len(answers) == len(views):
            frame.result = Result(found, answers, len(views) - len(answers))

    def _tile_views(self, picture: int, regions: Iterable[Rect], unchanged: set[int]) -> list[View]:
        before, self._tiles = self._tiles, {}
        for index, region in enumerate(regions):
            view = before.get(region) if index in unchanged else None
            self._tiles[region] = view if view and not view.has_failed else self.lanes[TILES].ask(picture, region)
        return list(self._tiles.values())

    def _order(self, stage: int, orders: list[Order]) -> None:
        if self.send:
            self.send(Cut(stage, orders))

    def _lane(self, stage: int) -> Lane:
        if stage >= len(self.lanes):
            raise ProtocolError(f"the channel has no stage {stage}")
        return self.lanes[stage]
