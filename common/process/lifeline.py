"""A child's end of its line to `framebus run`: orders come down it, beats and a last word go up."""

import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NoReturn

from common.errors import FramebusError

HEARTBEAT_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def serve_parent(work: Callable[..., object]) -> NoReturn:
    """Call `work` with the parent's arguments, and send back its result or its `FramebusError`.

    The arguments come over stdin because they may hold passwords, and anyone can read a command line.
    """
    die_with_parent()
    line: Connection[object, tuple[object, ...]] = Connection(sys.stdin.fileno())
    turn = threading.Lock()

    def send(message: object) -> None:
        with turn:
            try:
                line.send(message)
            except OSError:  # the parent died before we asked to die with it
                os._exit(1)

    def beat() -> None:
        while True:
            send(None)
            time.sleep(HEARTBEAT_SECONDS)

    threading.Thread(target=beat, name="lifeline", daemon=True).start()
    try:
        send(work(*line.recv()))
    except FramebusError as error:
        logging.error("%s", error)
        send(error)
        os._exit(error.exit_status)
    os._exit(0)
