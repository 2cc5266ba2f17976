"""The decoder's record of its slots: which exist, and which are with the node."""

import time
from collections.abc import Callable
from typing import Self

from common.bus.layout import Pixels
from common.bus.protocol import Announce, Ready
from common.geometry import Fractions, PixelBox
from common.process.clock import MAX_STEP_SECONDS, running_time
from decoder_node.bus.buffers import Allocate, Borrowed, Exportable, Writable
from decoder_node.bus.link import Link
from decoder_node.position import Position

_LIVE_TIMEOUT_SECONDS = 10.0


class Pool:
    """Grows on demand, up to the node's budget. One generation holds our buffers or oneVPL's, never both.

    Attributes:
        lent: The slots with the node, oldest first, and where to go on from if one never comes back.
        unused: How many frames the node gave back with no result, for the player to take off its count.
        keeps_pictures: Whether the frames' full-size pictures are kept too, for views.
    """

    def __init__(self, link: Link, live: bool, allocate: Allocate, crop: Fractions | None = None) -> None:
        self._link, self.live, self._allocate, self.crop = link, live, allocate, crop
        self.canvas, self.memory, self.budget = link.welcome.canvas, link.welcome.memory, link.welcome.slots
        self.generation = self.unused = 0
        self.lent: dict[int, Position] = {}
        self._boxes: set[PixelBox] | None = None
        self._own: list[Writable] = []
        self._spare: list[int] = []
        self._slots_by_id: dict[int, int] = {}
        self._held: dict[int, Borrowed] = {}
        self._kept: dict[int, Callable[[], None]] = {}
        self.keeps_pictures, self._most_kept = False, 1

    def make_room(self) -> bool:
        """Whether the next frame has a slot. A file waits for one; a live source cannot."""
        if self.live or not self._spare:
            self._collect(0)
        else:
            self._link.send_loans(only_if_due=True)
        while len(self.lent) >= self.budget or len(self._kept) >= self._most_kept:
            if self.live:
                return False
            self._collect(1)
        return True

    def write(self, picture: Pixels) -> int:
        """Copy a picture into a spare slot."""
        if not self._spare:
            self._own.append(self._allocate(self.canvas.width, self.canvas.height, self.memory))
            self._announce(len(self._own) - 1, self._own[-1])
            self._spare.append(len(self._own) - 1)
        slot = self._spare.pop()  # the latest to come back, which is likeliest to be in the CPU's cache
        self._own[slot].write(picture)
        return slot

    def hold(self, buffer: Borrowed) -> int:
        """Make a slot of the buffer itself, and hold it until the node is done, or oneVPL would reuse it."""
        known = buffer.id in self._slots_by_id
        slot = self._slots_by_id.setdefault(buffer.id, len(self._slots_by_id))
        self._held[slot] = buffer
        if not known:
            self._announce(slot, buffer)
        return slot

    def keep(self, slot: int, release: Callable[[], None], most: int) -> None:
        """The slot's full-size picture is released when it comes back. There is room for `most` such pictures."""
        self._kept[slot], self._most_kept = release, most

    def release_pictures(self) -> None:
        """Waits until the node is done with the full-size pictures, and releases them, so a back end can free them."""
        try:
            if self._kept:
                self.wait_for_all()
        finally:
            while self._kept:
                self._kept.popitem()[1]()

    def lend(self, ready: Ready, position: Position) -> None:
        self.lent[ready.slot] = position
        self._link.lend(ready)

    def idle(self, seconds: float) -> None:
        """Sleep, but notice if the node goes."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._collect(min(1, left))

    def drain(self, timeout: float) -> None:
        """Wait for the slots that are on loan, but no longer than that."""
        deadline = time.monotonic() + timeout
        while self.lent and (left := deadline - time.monotonic()) > 0:
            self._collect(min(1, left))

    def take_boxes(self, wait: bool) -> set[PixelBox] | None:
        """The boxes since the last call, or None if the node sends none. With `wait`, a file awaits its results."""
        if wait and not self.live:
            self.wait_for_all()
        boxes, self._boxes = self._boxes, None if self._boxes is None else set()
        return boxes

    def wait_for_all(self) -> None:
        deadline = running_time() + _LIVE_TIMEOUT_SECONDS
        while self.lent:
            self._collect(MAX_STEP_SECONDS)
            if self.live and running_time() > deadline:  # the camera's backlog is growing stale
                self._link.abandon("the node does not give slots back")

    def renew(self) -> None:
        """Start a new generation, once the node is done with this one."""
        try:
            self.wait_for_all()
        finally:
            self.close()
        self.generation += 1

    def reconfigure(self) -> None:
        """Change over to the node's new model or filter. The frames on loan get their results from the old one."""
        self.renew()
        self._link.reconfigure()
        if self._link.welcome.memory != self.memory:
            self._link.abandon(f"the new model takes {self._link.welcome.memory} frames")
        self.canvas, self.budget = self._link.welcome.canvas, self._link.welcome.slots

    def close(self) -> None:
        buffers: list[Exportable] = [*self._own, *self._held.values()]
        self._own, self._spare, self._slots_by_id, self._held = [], [], {}, {}
        for buffer in buffers:
            buffer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _announce(self, slot: int, buffer: Exportable) -> None:
        with buffer.exported() as (fd, layout):
            self._link.announce(Announce(self.generation, slot, layout), fd)

    def _collect(self, timeout: float) -> None:
        for free in self._link.returned(timeout):
            self.unused += free.unused
            if free.boxes is not None:
                self._boxes = (self._boxes or set()).union(free.boxes)
            for slot in self.lent.keys() & free.slots if free.pool == self.generation else ():
                del self.lent[slot]
                if release := self._kept.pop(slot, None):
                    release()
                if buffer := self._held.pop(slot, None):
                    buffer.close()
                else:
                    self._spare.append(slot)
