"""Lets code that is slow for a good reason, such as a download, say that it is not stuck. The link listens."""

import threading
import time

progress = threading.Event()

_STEP_SECONDS = 1.0


def sleep_until(deadline: float) -> None:
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, _STEP_SECONDS))
        progress.set()
