"""A process that `run` has started, and the parent's end of its lifeline."""

import os
import select
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from signal import strsignal

from common.errors import FramebusError
from common.log import FORMAT_VARIABLE
from common.process.bootstrap import command_for
from common.process.clock import running_time

_STARTUP_SECONDS = 30.0


class Child:
    """Readable when it has sent a heartbeat or has ended.

    Attributes:
        outcome: Its result or its `FramebusError`. If it ended with neither, it crashed.
    """

    def __init__(
        self, command: Sequence[str], arguments: tuple[object, ...], timeout: float, fds: Sequence[int] = ()
    ) -> None:
        self.outcome: object = None
        self._timeout, self._deadline = timeout, running_time() + _STARTUP_SECONDS
        self._socket, theirs = Pipe()
        with theirs:
            try:
                # In a session of its own, a child gets Ctrl-C only from us. Native libraries' prints stay off stdout.
                self._process = subprocess.Popen(
                    command_for(*command),
                    stdin=theirs.fileno(),
                    stdout=sys.stderr,
                    pass_fds=fds,
                    env=_environment(),
                    start_new_session=True,
                )
            except OSError as error:
                self._socket.close()
                raise FramebusError(f"cannot start a process: {error.strerror}") from None
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._sender = ThreadPoolExecutor(1)
        with suppress(OSError):
            self._socket.send(arguments)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send_update(self, update: object) -> None:
        """Never blocks, also while the child is too busy to read."""
        self._sender.submit(self._socket.send, update)

    def ending(self) -> str | None:
        """How it ended, or None while it lives. One whose heartbeats have stopped is killed here."""
        try:
            while self._poll.poll(0):
                if (message := self._socket.recv()) is not None:
                    self.outcome = message
                self._deadline = running_time() + self._timeout
        except (EOFError, OSError):
            status = self.reap(1.0)
            return f"was killed ({strsignal(-status)})" if status < 0 else f"exited with status {status}"
        if running_time() < self._deadline:
            return None
        self.reap(0.0)
        return "stopped responding"

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def reap(self, grace: float) -> int:
        """Give it `grace` seconds to exit, kill it if it has not, and return its status."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._process.kill()
        status = self._process.wait()
        self._sender.shutdown(cancel_futures=True)
        self._socket.close()
        return status


def _environment() -> dict[str, str]:
    """Without our own variables, which may hold passwords. A child gets what it needs of them as arguments."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith("FRAMEBUS_") or name == FORMAT_VARIABLE
    }
