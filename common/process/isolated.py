"""Runs a function in a process of its own, for calls into drivers that may crash or hang."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from signal import strsignal
from typing import TypeVar, cast

from common.errors import FramebusError
from common.process.lifeline import die_with_parent

T = TypeVar("T")


def call_isolated(timeout: float, function: Callable[..., T], *arguments: object) -> T:
    """Return its result. Whatever else becomes of it is a `FramebusError`."""
    command, call = [sys.executable, "-P", "-m", __name__], pickle.dumps((function, arguments))
    try:  # OpenCL's loader edits the real environment, so pass on Python's copy
        child = subprocess.run(command, input=call, capture_output=True, timeout=timeout, env=os.environ, check=False)
    except subprocess.TimeoutExpired:
        raise FramebusError(f"it hung for {timeout:g} s") from None
    if child.returncode or not child.stdout:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise FramebusError(f"it crashed: {strsignal(-child.returncode) if child.returncode < 0 else last_line}")
    result = pickle.loads(child.stdout)
    if isinstance(result, FramebusError):
        raise result
    return cast(T, result)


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
