"""A process that the launcher has started, and the parent's end of its lifeline."""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from signal import SIGKILL, SIGTERM, strsignal

from common.errors import FramebusError
from common.log import FORMAT_VARIABLE
from common.process.bootstrap import command_for
from common.process.clock import running_time
from common.process.lifeline import Born
from framebus_tools.run.processes.adopted import Adopted

STARTUP_SECONDS = 30.0

Process = subprocess.Popen[bytes] | Adopted


class Child:
    """Readable when it has sent a heartbeat or has ended.

    Attributes:
        outcome: Its result or its `FramebusError`. If it ended with neither, it crashed.
    """

    def __init__(self, start: Callable[[int], Process | None], arguments: tuple[object, ...], timeout: float) -> None:
        """`start` is given the child's end of the lifeline. It returns None if it has only asked for a fork."""
        self.outcome: object = None
        self._timeout, self._deadline = timeout, running_time() + STARTUP_SECONDS
        self._socket, theirs = Pipe()
        with theirs:
            try:
                self._process = start(theirs.fileno())
            except FramebusError:
                self._socket.close()
                raise
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._sender = ThreadPoolExecutor(1)
        with suppress(OSError):
            self._socket.send(arguments)

    @property
    def started(self) -> bool:
        return self._process is not None

    def fileno(self) -> int:
        return self._socket.fileno()

    def send_update(self, update: object) -> None:
        """Never blocks, also while the child is too busy to read."""
        self._sender.submit(self._socket.send, update)

    def ending(self) -> str | None:
        """How it ended, or None while it lives. One whose heartbeats have stopped is killed here."""
        if not self._receive():
            status = self.reap(1.0)
            return "could not be started" if status is None else describe_ending(status)
        if running_time() < self._deadline:
            return None
        self.reap(0.0)
        return "stopped responding"

    def ask_to_stop(self) -> None:
        if self._process:
            self._process.send_signal(SIGTERM)

    def kill(self) -> None:
        if not (self._process or self._socket.closed):
            self._receive()
        if self._process:
            self._process.send_signal(SIGKILL)

    def reap(self, grace: float) -> int | None:
        """Give it `grace` seconds to exit, kill it if it has not, and return its status.

        One that has yet to be forked has no status. It exits when it finds its lifeline closed.
        """
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        self.kill()
        status = self._process.wait() if self._process else None
        self._sender.shutdown(cancel_futures=True)
        self._socket.close()
        return status

    def _receive(self) -> bool:
        """Take all that it has sent. False if it has hung up."""
        try:
            while self._poll.poll(0):
                if isinstance(message := self._socket.recv(), Born):
                    self._process = self._process or Adopted(message.pid)
                elif message is not None:
                    self.outcome = message
                self._deadline = running_time() + self._timeout
        except (EOFError, OSError):
            return False
        return True


def spawn(command: Sequence[str], fds: Sequence[int], stdin: int) -> subprocess.Popen[bytes]:
    """In a session of its own, a child gets Ctrl-C only from us. Native libraries' prints stay off stdout."""
    try:
        return subprocess.Popen(
            command_for(*command),
            stdin=stdin,
            stdout=sys.stderr,
            pass_fds=fds,
            env=_environment(),
            start_new_session=True,
        )
    except OSError as error:
        raise FramebusError(f"cannot start a process: {error.strerror}") from None


def end_all(decoders: Collection[Child]) -> None:
    """A decoder has nothing to save."""
    for child in decoders:
        child.kill()
    for child in decoders:
        child.reap(0)


def describe_ending(status: int) -> str:
    return f"was killed ({strsignal(-status)})" if status < 0 else f"exited with status {status}"


def _environment() -> dict[str, str]:
    """Without our own variables, which may hold passwords. A child gets what it needs of them as arguments."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith("FRAMEBUS_") or name == FORMAT_VARIABLE
    }
