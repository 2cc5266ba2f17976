"""What hosts keep in NATS, as JSON.

A later release may add fields, which an earlier one drops when it writes the record again. It must not add a `State`
or lengthen a tuple, since an earlier release would take that record for a missing one.
"""

import math
from typing import Literal, NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

SAME_EVENT_SECONDS = 1.0  # two hosts notice the same crossing within this time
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
    tracks: bool = False

    @property
    def is_alive(self) -> bool:
        return self.state not in ("stopped", "dead")


class Beginning(NamedTuple):
    """The events of earlier terms count until the Unix time `end_of_earlier`, and those of this one from `since`."""

    term: int
    end_of_earlier: float
    since: float


class Lease(Struct, frozen=True):
    """Which host has a camera, if any. It lasts as long as that host's beats.

    A term begins with its host's first frame. Until then the events of the host before count.

    Attributes:
        term: The Unix time of the claim in milliseconds, or else the last term plus one. So terms still rise after
            NATS has lost its data.
        first_term: Any lower one is from before NATS lost its data.
        begun: The latest terms that have begun.
        has_failed: Its host cannot open the camera, which may allow only one reader. So the host before lets go.
        counted_until: An earlier host has stored its events up to this time, so this term must begin later.
    """

    host: str = ""
    term: int = 0
    begun: tuple[Beginning, ...] = ()
    has_failed: bool = False
    counted_until: float = 0.0
    first_term: int = 0

    @property
    def since(self) -> float | None:
        return next((each.since for each in self.begun[-1:] if each.term == self.term), None)

    def claimed(self, host: str, now: float) -> Self:
        term = max(self.term + 1, int(now * 1000))
        return replace(self, host=host, term=term, has_failed=False, first_term=self.first_term or term)

    def beginning(self, first_frame: float, now: float) -> Self:
        """If an earlier host has counted beyond that frame, a moment is left out, in which both could see one event."""
        counted = min(self.counted_until, now)  # that host's clock may be wrong
        latest = Beginning(
            self.term,
            max(first_frame, math.nextafter(counted, math.inf)),
            max(first_frame, counted + SAME_EVENT_SECONDS),
        )
        return replace(self, begun=(*self.begun, latest)[-_TERMS_KEPT:], has_failed=False, counted_until=0.0)

    def displaces(self, other: "Lease") -> bool:
        """Whether that one's host must let go. NATS 2.9 may grant two claims that come at once, with one term."""
        if self.term == other.term:
            return self.host not in ("", other.host)
        return any(each.term > other.term for each in self.begun) or (self.term > other.term and self.has_failed)

    def is_decided(self, term: int | None, time: float) -> bool:
        """Whether `window` is final for that moment. This lease must have been read after it."""
        if term is None or term > self.term or self.since is not None:
            return True
        start, end = self.window(term)
        return term < self.term and (time <= self.counted_until or start == math.inf or end < math.inf)

    def window(self, term: int | None) -> tuple[float, float]:
        """From when a term's events count, and until when. It is empty for a term that never began."""
        if term is None or term > self.term:  # it is no camera of the site, or NATS has lost its data
            return -math.inf, math.inf
        unknown = -math.inf if term < self.first_term else math.inf
        start = next((each.since for each in self.begun if each.term == term), unknown)
        return start, min((each.end_of_earlier for each in self.begun if each.term > term), default=math.inf)

    def counts(self, term: int | None, time: float) -> bool:
        start, end = self.window(term)
        return start <= time < end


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

    def within(self, start: float, end: float) -> Self | None:
        """The part whose frames' `time` is in that range."""
        if self.since is None or self.until is None or self.first_time is None or self.time is None:
            return self
        early, late = max(0.0, start - self.first_time), max(0.0, self.time - end)
        if early + late > self.time - self.first_time:
            return None
        pts, recorded = (each and each - late for each in (self.pts, self.recorded))
        first = replace(self, since=self.since + early, first_time=self.first_time + early)
        return replace(first, until=self.until - late, time=self.time - late, pts=pts, recorded=recorded)
