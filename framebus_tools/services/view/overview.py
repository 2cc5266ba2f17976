"""Everything on the live page except the pictures, with the age of each part in seconds."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from natsort import natsorted

from framebus import Count, Event, Frame, Status
from framebus.messages import Message
from framebus_tools.analytics.tracked_frames import is_tracked
from framebus_tools.services.status.channel_table import WINDOW_SECONDS, ChannelTable, Row
from framebus_tools.services.status.load_summary import by_node, load_id, summarise
from framebus_tools.site.rules import SiteRules
from framebus_tools.site.shapes import Rules

EVENTS_KEPT = 50
_COUNTERS = ("analysed", "dropped", "errors", "reconnects")
_LEADING_SOURCE = re.compile(r"\A(/.*?|\S*/\S*|[^:]*\.\w{1,5}): ")
_ADDRESS = re.compile(r"\w+://\S+?(?=[:,;]?(\s|\Z))")

Json = Mapping[str, Any]


@dataclass
class _Totals:
    """A tracker that has lost its node goes on sending counts. `fed_at` is when it last passed anything else on."""

    count: Count
    counted_at: float
    fed_at: float


class Overview:
    """`is_ours` says whether this view should show a camera of the site. `events` are the latest, newest first."""

    def __init__(
        self, is_ours: Callable[[str], bool], events: Iterable[Json] = (), clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._is_ours, self._clock, self._table = is_ours, clock, ChannelTable(clock)
        self._events = deque(events, maxlen=EVENTS_KEPT)
        self._counts: dict[str, _Totals] = {}
        self._site, self._cameras = SiteRules(), set[str]()

    def note(self, message: Message) -> None:
        self._table.note(message)
        now, totals = self._clock(), self._counts.get(message.channel)
        if isinstance(message, Event):
            if not any(event["id"] == message.id for event in self._events):
                self._events.appendleft(message.raw)
        elif isinstance(message, Count):
            self._counts[message.channel] = _Totals(message, now, totals.fed_at if totals else now)
        elif totals and isinstance(message, Frame) and is_tracked(message) and now - totals.counted_at > WINDOW_SECONDS:
            del self._counts[message.channel]  # the tracker runs, so the camera has lost its zones and lines
        elif totals and message.node == totals.count.node:
            totals.fed_at = now

    def set_site(self, site: SiteRules) -> None:
        """A camera that was taken out of the site is dropped, even if its node is down and cannot say so."""
        cameras = set(filter(self._is_ours, site.channels))
        for name in self._cameras - cameras:
            self._table.forget(name)
        self._site, self._cameras = site, cameras

    def summary(self, silent: Sequence[str], rejected_edit: str = "") -> Json:
        """`silent` are the endpoints that send nothing. `rejected_edit` says why the view did not take an edit."""
        heard = {row.channel: row for row in self._table.rows()}
        self._counts = {name: count for name, count in self._counts.items() if name in heard}
        rows = [heard.get(name) or Row(name, None, "silent") for name in natsorted(heard.keys() | self._cameras)]
        current = [row.status for row in rows if row.status and row.is_heard]
        rejections = {status.rejected_edit for status in current} - {""}
        return {
            "channels": [self._channel(row, self._site.of(row.channel)) for row in rows],
            "events": list(self._events),
            "silent": silent,
            "rejected_edits": sorted(rejections or {rejected_edit} - {""}),
            "shapes_in_doubt": bool(rejections and self._cameras and not rejected_edit),
            "headroom": {node: list(summarise(statuses)) for node, statuses in by_node(current).items()},
        }

    def _channel(self, row: Row, rules: Rules) -> Json:
        status, totals = row.status, self._counts.get(row.channel)
        return {
            "name": row.channel,
            "state": row.state,
            "dozing": row.dozing,
            "replayed": row.replayed,
            "is_file": row.is_file,
            "reason": without_source(status.reason) if status else "",
            "rate": row.rate,
            "age": row.latency,
            "heard_ago": row.heard_ago,
            "result_ago": row.result_ago,
            "patience": row.patience,
            "shapes": {**asdict(rules.shapes), "ignore": rules.ignore},
            "count": totals and totals.count.raw,
            "count_ago": totals and self._clock() - min(totals.counted_at, totals.fed_at),
            "status": status and _details(status),
        }


def without_source(reason: str) -> str:
    """A decoder's error starts with its source's path or address, which is not for everyone who sees the page."""
    return _ADDRESS.sub("its address", _LEADING_SOURCE.sub("", reason))


def _details(status: Status) -> Json:
    details = {key: getattr(status, key) for key in ("state", "model", "decoder", "timings", *_COUNTERS)}
    return details | {"warning": without_source(status.warning), "node": load_id(status)}
