"""Runs the step for many channels, and passes what comes of it to the store and to a publisher.

The service, `run --track` and a recount all count through this, and so give the same events.
"""

import logging
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from framebus import Frame, Preview
from framebus_tools.analytics.counting.snapshots import Sightings, Snapshots
from framebus_tools.analytics.counting.warnings import CountWarnings
from framebus_tools.analytics.history.stretch import Stretch
from framebus_tools.analytics.rules import Reason, RuleEvent
from framebus_tools.analytics.step import ChannelAnalytics
from framebus_tools.analytics.store import Store
from framebus_tools.analytics.tracked_frames import Body, as_detected, as_tracked
from framebus_tools.site.rules import SiteRules
from framebus_tools.site.shapes import Rules

log = logging.getLogger(__name__)

Publish = Callable[[str, str, Body], object]
"""Takes a message's kind, its channel and its body."""


@dataclass
class _Channel:
    """A channel since its last interruption."""

    analytics: ChannelAnalytics
    stretch: Stretch
    last: Frame
    rules: Rules = field(default_factory=Rules)
    sightings: Sightings = field(default_factory=Sightings)
    frames: int = 0
    follows_lone_frame: bool = False

    @property
    def is_outrun(self) -> bool:
        """Whether the frame rate is too low to track, or so low that each frame is a stretch of its own."""
        return self.analytics.is_outrun or (self.follows_lone_frame and self.frames == 1)


class Counting:
    """Replace `site` to change the rules. With `camera`, every channel is counted as that one."""

    def __init__(
        self,
        store: Store,
        site: SiteRules,
        publish: Publish,
        snapshots: Snapshots | None = None,
        camera: str | None = None,
    ) -> None:
        self.site = site
        self._store, self._publish, self._snapshots, self._camera = store, publish, snapshots, camera
        self._ids = count(1)
        self._channels: dict[str, _Channel] = {}
        self._previews: dict[str, Preview] = {}
        self._warnings: dict[str, CountWarnings] = {}

    def last_frame(self, channel: str) -> Frame | None:
        return state.last if (state := self._channels.get(channel)) else None

    def last_stored(self, frame: Frame) -> int | None:
        """The number of the last frame that an earlier tracker counted in this frame's epoch."""
        return self._store.last_frame(frame.channel, frame.epoch)

    def repeats(self, frame: Frame) -> bool:
        return bool((state := self._channels.get(frame.channel)) and state.analytics.repeats(frame))

    def is_outrun(self, channel: str) -> bool:
        return bool((state := self._channels.get(channel)) and state.is_outrun)

    def take(self, frame: Frame, missed: int = 0, source: str | None = None) -> None:
        """Publishes the tracked frame and its events. A frame that is a repeat is left out.

        `missed` frames were lost just before this one. `source` identifies its file, whose earlier counts it replaces.
        """
        name, frame = self._camera or frame.channel, as_detected(frame)
        state, rules = self._state_for(frame, name, source), self.site.of(name)
        if (step := state.analytics.step(frame, rules)) is None:
            return
        state.stretch.extend(frame)
        state.stretch.miss(missed)
        if rules is not state.rules:
            state.stretch.watch(rules.zones, rules.lines)
            if state.rules.has_shapes and not rules.has_shapes:
                log.warning("channel %s has no zones or lines any more, so it is not counted", name)
        state.last, state.rules, state.frames = frame, rules, state.frames + 1
        preview = self._previews.get(frame.channel)
        if has_preview := preview and (preview.epoch, preview.frame) == (frame.epoch, frame.frame):
            state.sightings.note(self._previews.pop(frame.channel).jpeg, frame, step.objects)
        self._warnings[name].note(step.objects, rules, state.is_outrun)
        self._publish("det", frame.channel, as_tracked(frame, zip(step.indices, step.objects, strict=True)))
        self._emit(state, step.events)
        if has_preview:
            state.sightings.keep_only(state.analytics.track_ids)

    def take_preview(self, preview: Preview) -> None:
        if self._snapshots:
            self._previews[preview.channel] = preview

    def end(self, channel: str, reason: Reason, missed: int = 0) -> None:
        """Its objects exit their zones. `missed` frames were lost after its last."""
        if state := self._channels.pop(channel, None):
            state.stretch.miss(missed)
            self._emit(state, state.analytics.end(reason))
            state.stretch.end()

    def finish(self, reason: Reason) -> None:
        for channel in list(self._channels):
            self.end(channel, reason)
        for warnings in self._warnings.values():
            warnings.judge()

    def publish_counts(self, channel: str) -> None:
        rules, state = self.site.of(channel), self._channels.get(channel)
        if rules.has_shapes:
            inside = state.analytics.inside if state else {}
            self._publish("count", channel, self._store.counts(channel, rules.zones, rules.lines, inside))

    def _state_for(self, frame: Frame, name: str, source: str | None) -> _Channel:
        if (state := self._channels.get(frame.channel)) and (reason := state.analytics.break_before(frame)):
            self.end(frame.channel, reason)
        if frame.channel not in self._channels:
            replaces = self.site.of(name).has_shapes  # counting by none would only erase the earlier counts
            stretch = self._store.begin(name, frame, source, replaces)
            lone = state is not None and state.frames == 1 and state.last.epoch == frame.epoch
            analytics = ChannelAnalytics(self._ids)
            self._channels[frame.channel] = _Channel(analytics, stretch, frame, follows_lone_frame=lone)
            self._warnings.setdefault(name, CountWarnings(name))
        return self._channels[frame.channel]

    def _emit(self, state: _Channel, events: Sequence[RuleEvent]) -> None:
        """Stores the events, and only then publishes them."""
        self._warnings[self._camera or state.last.channel].note_unjudged(state.analytics.unjudged)
        bodies = [self._body_of(event, state) for event in events]
        state.stretch.add(bodies)
        for body in bodies:
            self._publish("event", state.last.channel, body)

    def _body_of(self, event: RuleEvent, state: _Channel) -> Body:
        frame, item, event_id = state.last, event.item, secrets.token_hex(8)
        body: dict[str, object] = {"id": event_id, "type": event.type, "name": event.name}
        body |= {"track_id": item.track_id, "label": item.label, "box": item.box}
        body |= {"epoch": frame.epoch, "frame": frame.frame, "pts": frame.pts, "time": frame.time}
        optional = {
            "recorded": frame.recorded,
            "term": frame.term,
            "dwell": None if event.dwell is None else round(max(0.0, event.dwell), 3),
            "direction": event.direction,
            "reason": event.reason,
            "last_seen": event.last_seen,
            "attributes": {name: each._asdict() for name, each in item.attributes.items()} or None,
            "snapshot": self._snapshots and self._snapshots.save(event_id, event, state.sightings, state.rules.shapes),
        }
        return body | {key: value for key, value in optional.items() if value is not None}
