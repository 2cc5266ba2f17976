"""What a doze means on the bus: the channel's status, and the pace at which late frames are sent."""

import logging
import time

from decoder_node.bus.link import Link
from decoder_node.bus.pool import Pool
from decoder_node.doze.backlog import Backlog
from decoder_node.picture.motion_gate import MotionGate
from decoder_node.picture.picture import Picture
from decoder_node.views.tiles import Tiles

log = logging.getLogger(__name__)


class DozingChannel:
    """`reason` is for the status: why the channel stays awake although nothing moves."""

    def __init__(self, name: str, link: Link, pool: Pool, tiles: Tiles | None) -> None:
        self._name, self._link, self._pool, self._tiles = name, link, pool, tiles
        self.dozing, self.reason = False, ""
        link.report_dozing(False)
        self.start_epoch()

    def start_epoch(self) -> None:
        self.gate, self.backlog = MotionGate((self._tiles or self._pool).take_boxes), Backlog()

    def is_unchanged(self, picture: Picture) -> bool:
        """Asks the motion gate. With no free slot the answer is False, because an Intel GPU needs one to scale."""
        assert picture.download
        if not self._pool.make_room():
            return False
        detail = self._tiles and self._tiles.detail(picture)
        return not self.gate.differs(detail[0] if detail else picture.download())

    def report(self, dozing: bool) -> None:
        if dozing != self.dozing:
            self.dozing = dozing
            self._link.report_dozing(dozing)
        if dozing and self.reason:
            self.reason = ""
            self._link.report("online")

    def report_obstacle(self, obstacle: str) -> None:
        if (reason := f"it cannot doze: {obstacle}") != self.reason:
            log.warning("%s: %s", self._name, reason)
            self.reason = reason
            self._link.report("online", reason)

    def wait_for_turn(self, arrival: float) -> float:
        """A camera's late frames go one at a time, so they displace neither each other nor other channels' frames.

        Returns the Unix time of the frame's `arrival`.
        """
        now = time.monotonic()
        arrived_at = time.time() - (now - arrival)
        self._pool.drain(self.backlog.patience(now - arrival, now))
        return arrived_at
