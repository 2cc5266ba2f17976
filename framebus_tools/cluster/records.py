"""What hosts keep in NATS, as JSON. A later release may add fields."""

import math
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

_TERMS_KEPT = 32

State = Literal["starting", "ready", "stuck", "leaving", "stopped", "dead"]


class Beat(Struct, frozen=True, omit_defaults=True):
    """A host writes one every second. `dead` is written by a peer that has heard none for too long.

    Attributes:
        site: A digest of its `site.yaml`.
        capacity: Its `--capacity`.
        limit: The most cameras that it has decoders for, if it is short of them.
        more: How many more cameras its node estimates would fit.
        skew: The seconds by which its clock is ahead of NATS's, if that matters.
    """

    name: str
    state: State
    site: str
    capacity: int | None = None
    limit: int | None = None
    bottleneck: str = ""
    more: int | None = None
    skew: float = 0.0

    @property
    def is_alive(self) -> bool:
        return self.state not in ("stopped", "dead")


class Lease(Struct, frozen=True):
    """Which host has a camera, if any. It lasts as long as that host's beats.

    A term begins with its host's first frame. Until then the host before goes on, and its events count.

    Attributes:
        term: The Unix time of the claim in milliseconds, or else the last term plus one. So terms still rise after
            NATS has lost its data.
        begun: The latest terms that have begun, each with the Unix time at which it did.
    """

    host: str = ""
    term: int = 0
    begun: tuple[tuple[int, float], ...] = ()

    @property
    def since(self) -> float | None:
        return dict(self.begun[-1:]).get(self.term)

    def claimed(self, host: str, now: float) -> Self:
        return replace(self, host=host, term=max(self.term + 1, int(now * 1000)))

    def beginning(self, at: float) -> Self:
        return replace(self, begun=(*self.begun, (self.term, at))[-_TERMS_KEPT:])

    def end_of(self, term: int) -> float:
        """When the first later term began."""
        return min((since for later, since in self.begun if later > term), default=math.inf)

    def counts(self, term: int | None, time: float) -> bool | None:
        """Whether an event counts, by a lease that was read after the event. None if that is not decided yet."""
        if term is None or term > self.term:  # it is no camera of the site, or NATS has lost its data
            return True
        if time >= (end := self.end_of(term)):
            return False
        if end == math.inf and self.host and self.since is None:
            return None
        if (since := dict(self.begun).get(term)) is not None:
            return time >= since
        # It never began. That is certain, and harmless, only if it came before all that did.
        return all(term < other for other, _ in self.begun) and len(self.begun) < _TERMS_KEPT


class Totals(Struct, frozen=True):
    """A camera's events in the stream, as (zone or line, what, label, count).

    `applied` has the latest spools that have added to them, each with its last row, so that a retry adds nothing.
    """

    counts: tuple[tuple[str, str, str, int], ...] = ()
    applied: tuple[tuple[str, int], ...] = ()


class Span(Struct, frozen=True):
    """A time in which a host tracked a camera without a break, by the same zones and lines.

    `since` and `until` are as reports count time, and the rest is of its first or last frame. A camera that has
    sent no frame has one with no `epoch`.
    """

    channel: str
    zones: tuple[str, ...]
    lines: tuple[str, ...]
    epoch: str | None = None
    term: int | None = None
    since: float | None = None
    until: float | None = None
    first_time: float | None = None
    time: float | None = None
    frame: int | None = None
    pts: float | None = None
    recorded: float | None = None
