"""Ends a node whose device has hung. A request cannot be cancelled, so only a restart helps."""

import faulthandler
import logging
import os
import threading
import time

from common.process.clock import Stopwatch
from infer_node.monitoring.health import Health

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_LOOP_EXTRA_SECONDS = 5.0
_CHECK_EXTRA_SECONDS = 30.0  # a model's first inferences are slow


def start_watchdog(health: Health, checking: Stopwatch) -> None:
    threading.Thread(target=_watch, args=[health, checking], name="watchdog", daemon=True).start()


def _watch(health: Health, checking: Stopwatch) -> None:
    timeout = health.request_timeout
    while True:
        time.sleep(_POLL_SECONDS)
        if health.inference_stuck_for() > timeout or checking.seconds > timeout + _CHECK_EXTRA_SECONDS:
            log.error("an inference has not returned in %g s (--request-timeout), so the node exits", timeout)
            os._exit(1)
        if health.loop_stalled_for() > timeout + _LOOP_EXTRA_SECONDS:  # a driver call holds it
            log.error("the node's loop has stood still for %g s, so the node exits", timeout + _LOOP_EXTRA_SECONDS)
            faulthandler.dump_traceback()
            os._exit(1)
