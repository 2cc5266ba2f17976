"""A process that `run` started, and the parent's end of its lifeline."""

import os
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from signal import strsignal

from common.errors import FramebusError
from common.log import FORMAT_VARIABLE

_STARTUP_SECONDS = 30.0


class Child:
    """Readable when it has beaten or ended.

    Attributes:
        outcome: Its result or its `FramebusError`. If it ended with neither, it crashed.
    """

    def __init__(
        self, command: Sequence[str], orders: tuple[object, ...], patience: float, fds: Sequence[int] = ()
    ) -> None:
        self.outcome: object = None
        self._patience, self._deadline = patience, time.monotonic() + _STARTUP_SECONDS
        self._line, theirs = Pipe()
        with theirs:
            try:
                # -P keeps a `common` package in the working directory from shadowing ours. In a session of
                # its own, a child hears of Ctrl-C only from us. Native libraries' prints stay off our stdout.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", *command],
                    stdin=theirs.fileno(),
                    stdout=sys.stderr,
                    pass_fds=fds,
                    env=_environment(),
                    start_new_session=True,
                )
            except OSError as error:
                self._line.close()
                raise FramebusError(f"cannot start a process: {error.strerror}") from None
        self._poll = select.poll()
        self._poll.register(self._line, select.POLLIN)
        with suppress(OSError):
            self._line.send(orders)

    def fileno(self) -> int:
        return self._line.fileno()

    def ending(self) -> str | None:
        """How it ended, or None while it lives. One that has stopped beating is killed here."""
        try:
            while self._poll.poll(0):
                if (message := self._line.recv()) is not None:
                    self.outcome = message
                self._deadline = time.monotonic() + self._patience
        except (EOFError, OSError):
            status = self.reap(1.0)
            return f"was killed ({strsignal(-status)})" if status < 0 else f"exited with status {status}"
        if time.monotonic() < self._deadline:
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
        self._line.close()
        return status


def _environment() -> dict[str, str]:
    """Without our own variables: the orders hold what a child needs of them, and no more."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith("FRAMEBUS_") or name == FORMAT_VARIABLE
    }
