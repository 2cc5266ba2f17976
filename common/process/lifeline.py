"""The child's socket to `framebus run`: receives its settings, sends heartbeats and its final result or error."""

import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from common.errors import FramebusError

HEARTBEAT_SECONDS = 0.5
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


@dataclass(frozen=True)
class Born:
    """A child's first message. The parent of a forked child has no other way to know its id."""

    pid: int


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """A descendant whose parent ends becomes our child, and not init's."""
    if _prctl(_PR_SET_CHILD_SUBREAPER, 1):
        raise FramebusError("cannot fork decoders: this kernel, sandbox or emulator refuses PR_SET_CHILD_SUBREAPER")


class Lifeline:
    """The socket is stdin. Settings come this way because they may hold passwords, which `ps` would show."""

    def __init__(self) -> None:
        die_with_parent()
        self._socket: Connection[object, Any] = Connection(sys.stdin.fileno())
        self._send_lock = threading.Lock()
        self._send(Born(os.getpid()))
        threading.Thread(target=self._send_heartbeats, name="lifeline", daemon=True).start()

    def serve(self, work: Callable[..., object]) -> NoReturn:
        """Call `work` with the arguments that the parent sends, and send back its result or its `FramebusError`."""
        try:
            self._send(work(*self._socket.recv()))
        except FramebusError as error:
            logging.error("%s", error)
            self._send(error)
            os._exit(error.exit_status)
        os._exit(0)

    def updates(self) -> Iterator[Any]:
        """What the parent sends after the arguments. If several are waiting, only the newest is yielded."""
        while True:
            try:
                update = self._socket.recv()
            except (EOFError, OSError):
                return
            if not self._socket.poll():
                yield update

    def _send(self, message: object) -> None:
        with self._send_lock:
            try:
                self._socket.send(message)
            except OSError:  # the parent died before we asked to die with it
                os._exit(1)

    def _send_heartbeats(self) -> None:
        while True:
            self._send(None)
            time.sleep(HEARTBEAT_SECONDS)
