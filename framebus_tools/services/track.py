"""The tracker's loop: frames in; tracked frames, events and counts out."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NoReturn

from common.publish.publisher import Publisher
from framebus import Detection, Frame, Preview, Status
from framebus.messages import Message
from framebus_tools.analytics.crossings import Crossings, RuleEvent
from framebus_tools.analytics.snapshots import Snapshots
from framebus_tools.analytics.totals import Totals, open_totals
from framebus_tools.analytics.tracks import Tracks
from framebus_tools.services.listening import messages_for, publishing, subscribed
from framebus_tools.settings import ListenSettings, PublishSettings, TrackSettings
from framebus_tools.site.shapes import Shapes
from framebus_tools.site.watching import RuleWatcher

log = logging.getLogger(__name__)

_SCORES_JUDGED = 200
_BREAK_SECONDS = 30.0  # with no frame for this long, nothing in the next one is known


@dataclass
class _ChannelState:
    """A channel's tracks since its last interruption. `last_preview` is a JPEG, with its frame and objects."""

    last: Frame
    shapes: Shapes
    tracks: Tracks
    crossings: Crossings
    heard: float = field(default_factory=time.monotonic)
    last_preview: tuple[bytes, Frame, list[Detection]] | None = None


class Tracker:
    def __init__(self, settings: TrackSettings, publisher: Publisher, totals: Totals) -> None:
        self._threshold, self._publisher, self._totals = settings.track_threshold, publisher, totals
        self._site = RuleWatcher(settings.config, {})
        self._snapshots = Snapshots(settings.snapshots, settings.snapshots_mb) if settings.snapshots else None
        self._channels: dict[str, _ChannelState] = {}
        self._previews: dict[str, Preview] = {}
        self._ids, self._warned = count(1), False
        self._scores: Counter[bool] = Counter()

    def take(self, message: Message) -> None:
        if isinstance(message, Frame):
            self._follow(message)
        elif isinstance(message, Preview):
            self._previews[message.channel] = message
        elif isinstance(message, Status):
            if message.state in ("ended", "failed"):
                self._end(message.channel)
                self._publish_counts([message.channel])
            self._publisher.publish("status", message.channel, message.raw)

    def tick(self, channels: Iterable[str]) -> None:
        """Call it every second, with the channels that are known."""
        self._site.refresh()
        for channel in [
            name for name, state in self._channels.items() if time.monotonic() - state.heard > _BREAK_SECONDS
        ]:
            self._end(channel)
        self._publish_counts({*channels, *self._channels})

    def _follow(self, frame: Frame) -> None:
        state, step = self._channels.get(frame.channel), 0.0
        if state and state.last.epoch == frame.epoch:
            if frame.frame <= state.last.frame:  # a file repeats a few after a restart of the node
                return
            step = _seconds(frame) - _seconds(state.last)
        shapes, preview = self._site.rules.of(frame.channel).shapes, self._previews.pop(frame.channel, None)
        if state is None or _stretch(state.last) != _stretch(frame) or step > _BREAK_SECONDS:
            self._end(frame.channel)
            crossings = Crossings(shapes, frame.width, frame.height)
            state = self._channels[frame.channel] = _ChannelState(
                frame, shapes, Tracks(self._threshold, self._ids), crossings
            )
        elif state.shapes != shapes:
            self._announce(state, state.crossings.reshape(shapes))
        state.last, state.shapes, state.heard = frame, shapes, time.monotonic()
        objects = state.tracks.update(frame, step)
        self._note_weak(objects)
        if preview and (preview.epoch, preview.frame) == (frame.epoch, frame.frame):
            state.last_preview = preview.jpeg, frame, objects
        self._publisher.publish("det", frame.channel, {**frame.raw, **_with_ids(frame, objects)})
        self._announce(state, state.crossings.update(objects, state.tracks.alive, _seconds(frame)))

    def _note_weak(self, objects: list[Detection]) -> None:
        for item in objects:
            self._scores[item.score >= self._threshold] += 1
            if self._scores.total() == _SCORES_JUDGED and self._scores[False] > self._scores[True]:
                log.warning("most objects score under %g, and are not tracked: see --track-threshold", self._threshold)

    def _end(self, channel: str) -> None:
        self._previews.pop(channel, None)
        if state := self._channels.pop(channel, None):
            self._announce(state, state.crossings.update([], set(), _seconds(state.last)))

    def _announce(self, state: _ChannelState, events: Iterable[RuleEvent]) -> None:
        """An event is in the totals before anyone hears of it."""
        for event in events:
            frame, item, event_id = state.last, event.item, secrets.token_hex(8)
            self._totals.add(frame.channel, event)
            body: dict[str, object] = {"id": event_id, "type": event.type, "name": event.name}
            body |= {"track_id": item.track_id, "label": item.label, "box": item.box}
            body |= {key: frame.raw[key] for key in ("epoch", "frame", "pts", "time")}
            dwell = None if event.dwell is None else round(max(0.0, event.dwell), 3)
            extras = {
                "dwell": dwell,
                "direction": event.direction,
                "snapshot": self._picture(state, event, event_id),
            }
            self._publisher.publish("event", frame.channel, body | {k: v for k, v in extras.items() if v is not None})

    def _picture(self, state: _ChannelState, event: RuleEvent, event_id: str) -> str | None:
        if self._snapshots and not state.last_preview and not self._warned:
            log.warning("an event has no snapshot: does the node have --previews?")
            self._warned = True
        if not (self._snapshots and state.last_preview):
            return None
        jpeg, frame, objects = state.last_preview
        item = next((other for other in objects if other.track_id == event.item.track_id), event.item)
        caption = " ".join(filter(None, (f"{frame.channel}:", event.type, event.name, event.direction)))
        return self._snapshots.save(event_id, caption, jpeg, frame, item, state.shapes)

    def _publish_counts(self, channels: Iterable[str]) -> None:
        for channel in channels:
            shapes, state = self._site.rules.of(channel).shapes, self._channels.get(channel)
            if shapes != Shapes():
                inside = state.crossings.inside if state else Counter[str]()
                self._publisher.publish("count", channel, self._totals.of(channel, shapes, inside))


def serve(listen: ListenSettings, publish: PublishSettings, settings: TrackSettings) -> NoReturn:
    with open_totals(settings.state) as totals, publishing(publish) as publisher:
        tracker = Tracker(settings, publisher, totals)
        with subscribed(listen, ("det", "status", *["preview"] * bool(settings.snapshots))) as subscriber:
            log.info("ready: publishing on %s", publish.publish)
            while True:
                for message in messages_for(subscriber, 1):
                    tracker.take(message)
                tracker.tick(subscriber.statuses)
                publisher.read_subscriptions()
                publisher.publish_alive()


def _seconds(frame: Frame) -> float:
    return frame.time if frame.pts is None else frame.pts


def _stretch(frame: Frame) -> object:
    return frame.epoch, frame.width, frame.height


def _with_ids(frame: Frame, objects: list[Detection]) -> dict[str, object]:
    pairs = list(zip(frame.raw["objects"], objects, strict=True))
    return {
        "objects": [
            {**raw, "box": new.box, "track_id": new.track_id} for raw, new in pairs if new.track_id is not None
        ],
        "untracked": [raw for raw, new in pairs if new.track_id is None],
    }
