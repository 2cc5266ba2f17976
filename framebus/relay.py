"""Keeps only the newest frame of each channel, and all that must not be skipped.

ZeroMQ's CONFLATE cannot do this: it keeps one message for all topics, and breaks two-part messages.
"""

import logging
import threading

import zmq

from framebus.backlog import Backlog
from framebus.inbox import Delivery, Inbox

log = logging.getLogger("framebus")

BACKLOG_LIMIT = 100_000
POLL_SECONDS = 0.25  # how soon silence is noticed
_ASK, _STOP = b"ask", b"stop"


class Relay:
    """Has the interface of an `Inbox`. Its thread reads the real inbox constantly, so no old frames build up."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", inbox: Inbox) -> None:
        self._asked = False
        self._outlet, inlet = context.socket(zmq.PAIR), context.socket(zmq.PAIR)
        self._outlet.bind("inproc://newest")
        inlet.connect("inproc://newest")
        self.sockets = [self._outlet]
        self._thread = threading.Thread(target=_relay, args=(inbox, inlet), name="framebus-newest", daemon=True)
        self._thread.start()

    def take(self) -> Delivery | None:
        if not self._asked:
            self._outlet.send(_ASK)
            self._asked = True
        if not self._outlet.poll(0):
            return None
        endpoint, *parts = self._outlet.recv_multipart()
        self._asked = False
        return endpoint.decode(), parts

    def close(self) -> None:
        if self._thread.is_alive():
            self._outlet.send(_STOP)
            self._thread.join()


def _relay(inbox: Inbox, inlet: "zmq.Socket[bytes]") -> None:
    """With a full backlog it stops reading, so that more messages wait in the node's queue."""
    backlog, wanted, warned = Backlog(), False, False
    with inlet:
        while True:
            has_room = len(backlog) < BACKLOG_LIMIT
            readable = zmq.select([*inbox.sockets, inlet] if has_room else [inlet], [], [], POLL_SECONDS)[0]
            if has_room and (delivery := inbox.take()):
                backlog.add(delivery)
            if not (has_room or warned):
                log.warning("%d messages are waiting to be read: the node may drop later ones", len(backlog))
            warned = not has_room or (warned and len(backlog) > BACKLOG_LIMIT // 2)
            if inlet in readable:
                if inlet.recv() == _STOP:
                    return
                wanted = True
            if wanted and backlog:
                endpoint, parts = backlog.take()
                inlet.send_multipart([endpoint.encode(), *parts])
                wanted = False
