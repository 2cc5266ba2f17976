"""Keeps full-size pictures, and cuts the views that the node asks for. It has a thread, since the source may block."""

import logging
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from itertools import count

import av

from common.bus import control, protocol, views
from common.bus.protocol import Announce
from common.bus.views import Cut, Order, Piece, Pieces
from common.errors import FramebusError
from decoder_node.bus.buffers import Allocate, Writable
from decoder_node.bus.link import Link
from decoder_node.errors import DeviceLost
from decoder_node.picture.original import Original
from decoder_node.picture.picture import Kept
from decoder_node.picture.placement import Placement

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.003  # small crops share a message, and the model need not wait for the last of many tiles


@dataclass
class _Kept:
    original: Original | None
    placement: Placement
    lock: threading.Lock = field(default_factory=threading.Lock)


class Cutter:
    """Serves the stages of the link's current `Welcome`. If its thread fails, it sets `failure` and ends the link.

    A view that cannot be cut is only reported to the node, unless the GPU is lost under a file, which can try again.
    """

    def __init__(self, link: Link, allocate: Allocate, live: bool) -> None:
        self._live = live
        self.failure: Exception | None = None
        self._link, self._stages, self._allocate = link, link.welcome.stages, allocate
        self._kept: dict[int, _Kept] = {}
        self._slots: dict[tuple[int, int], Writable] = {}
        self._numbers, self._last_error = count(), ""
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ExitStack() as stack, theirs:
            stack.enter_context(self._socket)
            link.open_views(theirs.fileno())
            self._stack = stack.pop_all()
        self._thread = threading.Thread(target=self._serve, name="cutter", daemon=True)
        self._thread.start()

    def keep(self, picture: Kept) -> int:
        """Returns the number by which the node asks for it."""
        self._kept[number := next(self._numbers)] = _Kept(*picture)
        return number

    def release(self, number: int) -> None:
        """A camera's picture may be released while the node's orders for it are still on their way."""
        if kept := self._kept.pop(number, None):
            with kept.lock:
                original, kept.original = kept.original, None
            assert original
            original.close()

    def close(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._stack.close()

    def _serve(self) -> None:
        try:
            with suppress(ConnectionError):  # the main thread learns of the node's death by itself
                while data := self._socket.recv(protocol.MAX_MESSAGE_BYTES + 1):
                    self._answer(protocol.decode(views.TO_DECODER, data))
        except Exception as error:  # frames would wait for ever for their views
            self.failure = error
            self._link.break_off(f"views cannot be cut: {error}")

    def _answer(self, cut: Cut) -> None:
        pieces, began = [], time.monotonic()
        for order in cut.orders:
            pieces.append(self._cut(cut.stage, order))
            if order is cut.orders[-1] or time.monotonic() - began > _GATHER_SECONDS:
                control.send(self._socket, Pieces(cut.stage, pieces))
                pieces, began = [], time.monotonic()

    def _cut(self, stage: int, order: Order) -> Piece:
        if kept := self._kept.get(order.picture):
            try:
                at, slot = kept.placement.view(order.region, self._stages[stage].canvas), self._slot(stage, order.slot)
                with kept.lock:
                    if kept.original:
                        kept.original.write(at, slot)
                        return Piece(order.slot, at.rect)
            except (FramebusError, av.FFmpegError) as error:
                if isinstance(error, DeviceLost) and not self._live:
                    raise
                if str(error) != self._last_error:
                    log.error("a view cannot be cut: %s", error)
                self._last_error = str(error)
        return Piece(order.slot)

    def _slot(self, stage: int, number: int) -> Writable:
        if (stage, number) not in self._slots:
            canvas, memory = self._stages[stage].canvas, self._stages[stage].memory
            slot = self._stack.enter_context(closing(self._allocate(canvas.width, canvas.height, memory)))
            with slot.exported() as (fd, layout):
                control.send(self._socket, Announce(stage, number, layout), fd)
            self._slots[stage, number] = slot
        return self._slots[stage, number]
