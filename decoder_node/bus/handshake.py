"""The handshake with the node, and its later messages on the control socket."""

import logging
import select
import socket
import time
from contextlib import ExitStack
from typing import TypeVar

from common.bus import control, protocol
from common.bus.directory import Bus
from common.bus.protocol import Message, Refusal
from common.errors import UsageError
from common.process.clock import MAX_STEP_SECONDS, running_time

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_RETRY_SECONDS = 0.05, 0.5  # at first, and once the node has been away for a while
_ANSWER_SECONDS = 5.0


class LinkLost(Exception):
    """The node went away, or dropped us. Every slot is ours again."""


class Refused(UsageError):
    def __init__(self, reason: str, temporary: bool = False) -> None:
        super().__init__(reason)
        self.temporary = temporary


def handshake(bus: Bus, hello: Message, expected: type[M], persist: bool) -> tuple[socket.socket, M]:
    """Wait for a node, however long that takes. With `persist`, also wait until a frozen decoder loses our name."""
    started, refused_at, logged = time.monotonic(), None, False
    while True:
        bus.check()
        with ExitStack() as stack:
            sock = stack.enter_context(control.new_socket())
            sock.settimeout(_ANSWER_SECONDS)
            try:
                sock.connect(str(bus.control))
                control.send(sock, hello)
                if isinstance(answer := read_answer(sock), expected):
                    stack.pop_all()
                    return sock, answer
            except Refused as refusal:
                refused_at = refused_at or time.monotonic()
                if not (persist and refusal.temporary) or time.monotonic() - refused_at > protocol.SILENCE_SECONDS + 1:
                    raise
            except (OSError, LinkLost):
                pass
        long_wait = time.monotonic() - started > 5
        if long_wait and not logged:
            log.info("waiting for the node on %s", bus.directory)
        logged = long_wait
        time.sleep(_RETRY_SECONDS[long_wait])


def read_answer(sock: socket.socket) -> Message:
    """Waits for the node's next message. Unlike the socket's own time-out, this does not count a suspension."""
    deadline, poll = running_time() + _ANSWER_SECONDS, select.poll()
    poll.register(sock, select.POLLIN)
    while not poll.poll(1000 * MAX_STEP_SECONDS):
        if running_time() > deadline:
            raise LinkLost("the node does not answer")
    try:
        data = sock.recv(protocol.MAX_MESSAGE_BYTES + 1)
    except OSError:
        data = b""
    if not data:
        raise LinkLost("the node went away")
    answer: Message = protocol.decode(protocol.CONTROL_TO_DECODER, data)
    if isinstance(answer, Refusal):
        raise Refused(f"the node refused this decoder: {answer.reason}", answer.temporary)
    return answer
