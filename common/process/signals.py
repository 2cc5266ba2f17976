"""Ends the process promptly on SIGINT or SIGTERM, whatever the main thread is doing."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Defers SIGINT and SIGTERM until the block ends. Use it only in the main thread."""
    came: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: came.append(number)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if came:
            signal.raise_signal(came[0])


class StopSignal:
    """Becomes readable on either signal, and ends the process with `status` `grace` seconds later.

    Python runs handlers only between bytecodes, so a handler alone would wait for FFmpeg's read or
    OpenVINO's compiler to return. Make one, in the main thread; it lasts as long as the process.
    """

    def __init__(self, status: int = 0) -> None:
        self.status = status
        self.grace = 0.0
        self._stopped = os.eventfd(0, os.EFD_CLOEXEC)
        self._signals, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._enforce, name="stop", daemon=True).start()

    def fileno(self) -> int:
        return self._stopped

    def _enforce(self) -> None:
        while os.read(self._signals, 1)[0] not in STOP_SIGNALS:  # every signal that has a handler comes here
            pass
        os.eventfd_write(self._stopped, 1)
        time.sleep(self.grace)
        os._exit(self.status)
