"""Keeps only each topic's newest message. ZeroMQ's own CONFLATE keeps one in all, and breaks two-part messages."""

import threading

import zmq

_ASK, _STOP = b"ask", b"stop"


class Relay:
    """A thread that takes `source` over and never lets it queue up. `outlet` gets one message for each `ask`."""

    def __init__(self, source: "zmq.Socket[bytes]") -> None:
        self.asked = False
        self.outlet, inlet = source.context.socket(zmq.PAIR), source.context.socket(zmq.PAIR)
        self.outlet.bind("inproc://newest")
        inlet.connect("inproc://newest")
        self._thread = threading.Thread(target=_relay, args=(source, inlet), name="framebus-newest", daemon=True)
        self._thread.start()

    def ask(self) -> None:
        if not self.asked:
            self.outlet.send(_ASK)
            self.asked = True

    def close(self) -> None:
        self.outlet.send(_STOP)
        self._thread.join()


def _relay(source: "zmq.Socket[bytes]", inlet: "zmq.Socket[bytes]") -> None:
    newest: dict[bytes, list[bytes]] = {}  # a replaced message keeps its topic's place in the queue
    wanted = False
    with source, inlet:
        while True:
            readable = zmq.select([source, inlet], [], [])[0]
            if source in readable:
                parts = source.recv_multipart()
                newest[parts[0]] = parts
            if inlet in readable:
                if inlet.recv() == _STOP:
                    return
                wanted = True
            if wanted and newest:
                inlet.send_multipart(newest.pop(next(iter(newest))))
                wanted = False
