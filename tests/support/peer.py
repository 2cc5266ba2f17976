"""A decoder that does only what it is told, right or wrong."""

import ctypes
import os
import socket
import time

import zmq

from common.bus import control, memfd, protocol
from common.bus.directory import Bus
from common.bus.layout import Layout
from common.bus.protocol import Announce, Hello, Ready
from common.geometry import Rect


class Peer:
    def __init__(self, bus, context=None):
        self._bus = Bus(str(bus))
        self.control = control.new_socket()
        self.control.settimeout(10)
        self.control.connect(str(self._bus.control))
        self.frames = (context or zmq.Context.instance()).socket(zmq.DEALER)
        self.frames.linger, self.frames.rcvtimeo = 0, 10_000

    def say(self, message, *fds):
        """Send a message, or raw bytes, and return the answer. None means that the node hung up."""
        socket.send_fds(self.control, [message if isinstance(message, bytes) else protocol.encode(message)], fds)
        return self.answer()

    def answer(self):
        data = self.control.recv(1 << 17)
        return protocol.decode(protocol.CONTROL_TO_DECODER, data) if data else None

    def join(self, channel="peer", live=False, hello=None):
        self.welcome = self.say(hello or Hello(protocol.VERSION, channel, live, ("memfd", "dmabuf")))
        self.layout = Layout.packed(self.welcome.canvas.width, self.welcome.canvas.height)
        self.frames.routing_id = self.welcome.token
        self.frames.connect(self._bus.frames_endpoint)
        return self

    def announce(self, slot=0, pool=0):
        fd = memfd.create(self.layout.size)
        try:
            return self.say(Announce(pool, slot, self.layout), fd)
        finally:
            os.close(fd)

    def lend(self, slot=0, pool=0, frame=0, rect=None, **more):
        rect = rect or Rect(0, 0, self.layout.width, self.layout.height)
        self.frames.send(protocol.encode([Ready(pool, slot, "e", frame, None, time.time(), 64, 48, rect, **more)]))

    def freed(self):
        return protocol.decode(protocol.FRAMES_TO_DECODER, self.frames.recv())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control.close()
        self.frames.close()


def unsealed(size):
    fd = ctypes.CDLL(None).memfd_create(b"unsealed", 0)  # not every Python has `os.memfd_create`
    os.ftruncate(fd, size)
    return fd
