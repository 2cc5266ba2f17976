"""The launcher's end of the decoders' fork server, which is replaced if it dies or freezes."""

import logging
import os
import pickle
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from common.process.clock import running_time
from common.process.forking import ForkRequest
from common.process.lifeline import adopt_orphans
from decoder_node.tasks import PRELOAD
from framebus_tools.run.processes.adopted import Strays
from framebus_tools.run.processes.child import STARTUP_SECONDS, Child, describe_ending, spawn

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 4.0  # longer than the node's, so that a frozen channel shows as offline first
_MANY = 4  # preloading takes as much time and memory as two or three decoders' own imports
_MOST_UNANSWERED = 128  # the socket has room for twice as many


class ForkServer:
    """No call waits for the server. A decoder that a failed server still owed ends as one that crashed."""

    def __init__(self) -> None:
        adopt_orphans()
        self._strays = Strays()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._preloads = False
        self._unanswered, self._asked_at, self._patience = 0, 0.0, STARTUP_SECONDS

    @property
    def has_room(self) -> bool:
        """Whether `fork` may be called now."""
        return self._unanswered < _MOST_UNANSWERED

    def expect(self, decoders: int) -> None:
        """Many repay a server that has imported all that any decoder may need. One that owes forks is kept."""
        if decoders >= _MANY and not (self._preloads or self._unanswered):
            self._preloads = True
            self._stop()

    def warm_up(self) -> None:
        """Starts the server now, for decoders that will be wanted at once."""
        self.expect(_MANY)
        self._running = self._running or self._start()

    def fork(self, name: str, arguments: tuple[object, ...], fds: Sequence[int] = ()) -> Child:
        """The arguments go down the child's lifeline, so the server never holds a password."""
        return Child(partial(self._request, name, fds), arguments, _TIMEOUT_SECONDS)

    def watch(self) -> None:
        """Call it several times a second."""
        self._strays.reap()
        if not self._running:
            return
        process, requests = self._running
        with suppress(OSError):
            while requests.recv(1):
                self._unanswered -= 1
                self._patience, self._asked_at = _TIMEOUT_SECONDS, running_time()
        if (status := process.poll()) is not None:
            ending = describe_ending(status)
        elif self._unanswered and running_time() - self._asked_at > self._patience:
            ending = "stopped responding"
        else:
            return
        log.warning("the fork server %s; the next decoder starts another", ending)
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _request(self, name: str, fds: Sequence[int], lifeline: int) -> None:
        _, requests = self._running = self._running or self._start()
        if not self._unanswered:
            self._asked_at = running_time()
        with suppress(OSError):  # the child's lifeline closes, which says that it has failed
            socket.send_fds(requests, [pickle.dumps(ForkRequest(name, [0, *fds]))], [lifeline, *fds])
            self._unanswered += 1

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        requests.setblocking(False)
        with theirs:
            return spawn(["decoder_node", *[PRELOAD] * self._preloads], (), theirs.fileno()), requests

    def _stop(self) -> None:
        if self._running:
            process, requests = self._running
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with a fork that is under way
            process.wait()
            requests.close()
        self._running, self._unanswered, self._patience = None, 0, STARTUP_SECONDS
