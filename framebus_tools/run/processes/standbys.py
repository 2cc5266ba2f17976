"""`framebus decode --count`: keeps a number of standby decoders going."""

import logging
import os
import select
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from common.errors import FramebusError
from common.process.backoff import Backoff
from common.process.fd_limits import BASE_FDS, require_fds
from common.process.signals import StopSignal
from decoder_node.position import Position
from decoder_node.tasks import Standby
from framebus_tools.run.processes.child import Child, end_all
from framebus_tools.run.processes.fork_server import ForkServer

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_SETTLED_SECONDS = 10.0  # a decoder that has lived this long is replaced as promptly as the first


@dataclass
class _Place:
    child: Child | None = None
    start_at: float = 0.0
    backoff: Backoff = field(default_factory=Backoff)

    def check(self) -> FramebusError | None:
        """Free the place if its decoder has ended. Returns its error, unless it crashed."""
        if not (self.child and (ending := self.child.ending())):
            return None
        if isinstance(self.child.outcome, FramebusError):
            return self.child.outcome
        log.warning("a decoder %s; restarting it", ending)
        if time.monotonic() > self.start_at + _SETTLED_SECONDS:
            self.backoff.reset()
        self.child, self.start_at = None, time.monotonic() + self.backoff.next_pause()
        return None


def keep_standing_by(count: int, task: Standby, bus: str, stop: StopSignal, healthy: Callable[[], None]) -> int:
    """Return an exit status, once stopped or once a decoder reports an error.

    No camera's fault ends a standby decoder, so such an error is the node's or the bus's, and holds for all of them.
    `healthy` is called several times a second while any decoder runs.
    """
    require_fds(BASE_FDS + count, f"--count {count}")
    places, stopped = [_Place() for _ in range(count)], select.poll()
    stopped.register(stop, select.POLLIN)
    with ForkServer() as forks, open(os.memfd_create("turns"), "wb") as turns:
        task = replace(task, turns=turns.fileno())
        forks.expect(count)
        try:
            while True:
                forks.watch()
                for place in places:
                    if error := place.check():
                        return error.exit_status
                    if not place.child and time.monotonic() >= place.start_at and forks.has_room:
                        place.child = forks.fork("", (task, bus, Position()), [turns.fileno()])
                if any(place.child and place.child.started for place in places):
                    healthy()
                if stopped.poll(1000 * _ROUND_SECONDS):
                    return 0
        finally:
            end_all([place.child for place in places if place.child])
