"""Runs a function in a subprocess: a driver call that may crash or hang, or Python that would hold the GIL for long."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from signal import strsignal
from typing import TypeVar, cast

from common.errors import FramebusError
from common.process.bootstrap import command_for
from common.process.clock import MAX_STEP_SECONDS, running_time
from common.process.lifeline import die_with_parent

T = TypeVar("T")


def call_isolated(timeout: float, function: Callable[..., T], *arguments: object) -> T:
    """Return its result. A crash, a time-out or any exception becomes a `FramebusError`."""
    pipe, call = subprocess.PIPE, pickle.dumps((function, arguments))
    try:  # OpenCL's loader edits the real environment, so pass on Python's copy
        child = subprocess.Popen(
            command_for(__name__), stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ, start_new_session=True
        )
    except OSError as error:
        raise FramebusError(f"cannot start a process: {error.strerror}") from None
    with child:
        try:
            output, errors = _communicate(child, call, timeout)
        finally:
            child.kill()
    if child.returncode or not output:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise FramebusError(f"it crashed: {strsignal(-child.returncode) if child.returncode < 0 else last_line}")
    result = pickle.loads(output)
    if isinstance(result, FramebusError):
        raise result
    return cast(T, result)


def _communicate(child: "subprocess.Popen[bytes]", call: bytes | None, timeout: float) -> tuple[bytes, bytes]:
    deadline = running_time() + timeout
    while running_time() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(call, MAX_STEP_SECONDS)
        call = None
    raise FramebusError(f"it hung for {timeout:g} s")


if __name__ == "__main__":
    die_with_parent()
    answer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    target, values = pickle.load(sys.stdin.buffer)
    with answer:
        try:
            pickle.dump(target(*values), answer)
        except FramebusError as error:
            pickle.dump(FramebusError(str(error)), answer)
    os._exit(0)
