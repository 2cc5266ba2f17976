"""A tracker that runs beside a node: it publishes statuses and counts as time passes."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from common.options import pick
from framebus import Status
from framebus.messages import Message
from framebus_tools.analytics.counting.channels import Counting, Publish
from framebus_tools.analytics.counting.following import Following
from framebus_tools.analytics.counting.snapshots import Snapshots
from framebus_tools.analytics.counting.warnings import OUTRUN
from framebus_tools.analytics.rules import Reason
from framebus_tools.analytics.store import Store, open_store
from framebus_tools.settings import HistorySettings
from framebus_tools.site.watching import RuleWatcher

_RECONNECT_SECONDS = 0.5
_SILENCE_SECONDS = 2.5


class LiveTracker:
    """`now` is any clock in seconds."""

    def __init__(
        self, store: Store, site: RuleWatcher, publish: Publish, snapshots: Snapshots | None, subscribed: bool
    ) -> None:
        self.store, self.site, self._publish, self.wants_previews = store, site, publish, snapshots is not None
        self._counting = Counting(store, site.rules, publish, snapshots)
        self._following, self._subscribed = Following(self._counting, subscribed), subscribed
        self._known: set[str] = set()
        self._removed: set[str] = set()
        self._owner_heard: dict[str, float] = {}

    def start(self) -> None:
        """Publishes an exit for each object that a killed tracker left inside a zone."""
        if exits := self.store.close_visits():
            time.sleep(_RECONNECT_SECONDS)  # so that those who heard of the entries hear of these too
        for channel, body in exits:
            self._publish("event", channel, body)

    def take(self, message: Message, now: float, source: str | None = None) -> None:
        if (channel := message.channel) not in self._known:
            self._known.add(channel)
            rules = self.site.rules.of(channel)
            if isinstance(message, Status) and rules.has_shapes:
                self.store.expect(channel, rules.zones, rules.lines)
        is_from_owner = not self._subscribed or self._following.is_from_owner(message)  # `run` has only one node
        was_counted = self._counting.last_frame(channel) is not None
        self._following.take(message, now, source)
        if not isinstance(message, Status):
            return
        if is_from_owner and message.moved:
            self._following.end(channel, "stopped")
            self._known.discard(channel)
        if is_from_owner:
            self._owner_heard[channel] = now
            if was_counted and message.state in ("ended", "failed") and channel not in self._removed:
                self._counting.publish_counts(channel)
        if is_from_owner or now - self._owner_heard.get(channel, now) > _SILENCE_SECONDS:  # then it has been replaced
            self._pass_on(message)

    def end(self, channel: str, reason: Reason) -> None:
        self._following.end(channel, reason)
        self._counting.publish_counts(channel)

    def reread_site(self) -> None:
        self.site.reread()
        self._counting.site = self.site.rules

    def tick(self, now: float) -> None:
        """Call it every second."""
        self._following.tick(now)
        self.store.flush()
        self._publish_counts()

    def stop(self) -> None:
        self._following.finish("stopped")
        self._publish_counts()

    def _pass_on(self, status: Status) -> None:
        channel = status.channel
        (self._removed.add if status.removed else self._removed.discard)(channel)
        doubts = self._following.warning(channel), OUTRUN if self._counting.is_outrun(channel) else ""
        ours = {
            "origin": status.node if status.replayed else status.raw.get("origin", status.node),
            "warning": "; ".join(filter(None, (status.warning, *doubts))),
            "rejected_edit": status.rejected_edit or self.site.rejected_edit,
        }
        self._publish("status", channel, {**status.raw, **{key: text for key, text in ours.items() if text}})

    def _publish_counts(self) -> None:
        for channel in (self._known - self._removed) & self.site.rules.cameras.keys():
            self._counting.publish_counts(channel)


@contextmanager
def open_tracker(
    config: str | None, given: Mapping[str, Any], publish: Publish, subscribed: bool
) -> Iterator[LiveTracker]:
    """`given` holds flags and the environment, which override the site's options."""
    site = RuleWatcher(config, given)
    history = pick(HistorySettings, {**site.rules.options, **given})
    snapshots = Snapshots(history.snapshots, history.snapshots_mb) if history.snapshots else None
    with open_store(history.state, history.keep_days) as store:
        yield LiveTracker(store, site, publish, snapshots, subscribed)
