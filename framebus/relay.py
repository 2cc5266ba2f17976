"""Keeps only the newest message of each topic.

ZeroMQ's CONFLATE cannot do this: it keeps one message for all topics, and breaks two-part messages.
"""

import threading

import zmq

from framebus.inbox import Delivery, Inbox

POLL_SECONDS = 0.25  # how soon silence is noticed
_ASK, _STOP = b"ask", b"stop"


class Relay:
    """Has the interface of an `Inbox`. Its thread reads the real inbox constantly, so no backlog builds up."""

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
    newest: dict[tuple[str, bytes], list[bytes]] = {}  # a replaced message keeps its topic's place in the queue
    wanted = False
    with inlet:
        while True:
            readable = zmq.select([*inbox.sockets, inlet], [], [], POLL_SECONDS)[0]
            if delivery := inbox.take():
                endpoint, parts = delivery
                newest[endpoint, parts[0]] = [endpoint.encode(), *parts]
            if inlet in readable:
                if inlet.recv() == _STOP:
                    return
                wanted = True
            if wanted and newest:
                inlet.send_multipart(newest.pop(next(iter(newest))))
                wanted = False
