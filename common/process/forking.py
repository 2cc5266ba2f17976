"""The fork server: a process that has imported what its children need, and forks one for each request.

It must have no thread and nothing open. It forks twice, so that the process that asked adopts the child. That one then
has the child's exit status, and the server may die or freeze without harm to any child.
"""

import fcntl
import gc
import logging
import os
import pickle
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from common.process.lifeline import die_with_parent

_MAX_REQUEST_BYTES, _MAX_FDS = 4096, 16


@dataclass(frozen=True)
class ForkRequest:
    """Asks for a child. It comes with file descriptors, which get the numbers `fd_numbers` in the child."""

    name: str
    fd_numbers: Sequence[int]


def serve_forks() -> str:
    """Take requests on stdin, and answer each with a byte. Returns only in a child, with the name that it was given."""
    launcher = os.getppid()
    gc.collect()
    gc.freeze()  # or a child's collections would write to every object, and so copy every page
    with socket.socket(fileno=os.dup(0)) as requests, suppress(ConnectionError):
        while True:
            data, fds, _, _ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, _MAX_FDS)
            if not data:
                break
            request: ForkRequest = pickle.loads(data)
            if _fork_for(launcher):
                requests.close()
                _renumber(fds, request.fd_numbers)
                return request.name
            for fd in fds:
                os.close(fd)
            requests.send(b".")
    os._exit(0)


def _fork_for(launcher: int) -> bool:
    """True in the new process, once the launcher has adopted it."""
    between = _fork()
    if between is None:
        return False
    if between > 0:
        with suppress(ChildProcessError):  # SIGCHLD may be ignored
            os.waitpid(between, 0)
        return False
    between = os.getpid()
    if _fork() != 0:
        os._exit(0)
    while os.getppid() == between:
        time.sleep(0.002)
    os.setsid()
    die_with_parent()
    if os.getppid() != launcher:
        os._exit(1)
    return True


def _fork() -> int | None:
    try:
        return os.fork()
    except OSError as error:
        logging.error("cannot start a process: %s", error.strerror)
        return None


def _renumber(fds: Sequence[int], numbers: Sequence[int]) -> None:
    """Gives each fd its number. All move to higher ones first, since one may have the number meant for another."""
    copies = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(*fds, *numbers) + 1) for fd in fds]
    for fd in fds:
        os.close(fd)
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)
        os.close(copy)
