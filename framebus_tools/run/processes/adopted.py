"""Processes that we did not start, and that became our children when their parents ended."""

import os
import signal
import subprocess
import time
from contextlib import suppress

from common.process.clock import running_time

_UNCLAIMED_SECONDS = 2.0


class Adopted:
    """As much of `Popen` as a `Child` needs."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._status: int | None = None

    def send_signal(self, number: signal.Signals) -> None:
        if self._reap(os.WNOHANG) is None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def wait(self, timeout: float | None = None) -> int:
        deadline = time.monotonic() + (timeout or 0)
        while (status := self._reap(0 if timeout is None else os.WNOHANG)) is None:
            if timeout is not None and time.monotonic() >= deadline:
                raise subprocess.TimeoutExpired(str(self._pid), timeout)
            time.sleep(0.001)
        return status

    def _reap(self, flags: int) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self._pid, flags)
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:  # SIGCHLD is ignored, so the status is lost
                self._status = 0
        return self._status


class Strays:
    """Orphans that nobody here waits for, such as the subprocess of a node that crashed."""

    def __init__(self) -> None:
        self._pid, self._since = 0, 0.0

    def reap(self) -> None:
        """Call it several times a second. A child that has an owner is reaped by that one long before."""
        with suppress(ChildProcessError):
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if ended and ended.si_pid != self._pid:
                self._pid, self._since = ended.si_pid, running_time()
            elif ended and running_time() - self._since > _UNCLAIMED_SECONDS:
                os.waitpid(self._pid, os.WNOHANG)
