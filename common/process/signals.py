"""A prompt end on SIGINT or SIGTERM, whatever the main thread is doing."""

import os
import select
import signal
import threading
import time


class StopSignal:
    """Becomes readable on a signal, and ends the process with `status` `grace` seconds later.

    Python runs handlers only between bytecodes, so a handler alone would wait for FFmpeg's read or
    OpenVINO's compiler to return. Make one, in the main thread; it lasts as long as the process.
    """

    def __init__(self, status: int = 0) -> None:
        self.status = status
        self.grace = 0.0
        self._reader, writer = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        signal.set_wakeup_fd(writer)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._enforce, name="stop", daemon=True).start()

    def fileno(self) -> int:
        return self._reader

    def _enforce(self) -> None:
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        poll.poll()
        time.sleep(self.grace)
        os._exit(self.status)
