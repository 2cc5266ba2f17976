"""What the page shows, kept up to date by two threads that listen."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, NoReturn

import msgspec

from framebus import Count, Event, Frame, Preview, Subscriber
from framebus_tools.services.channel_table import ChannelTable
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.settings import ListenSettings
from framebus_tools.site.watching import RuleWatcher

_EVENTS_KEPT = 50


class PageState:
    """Other threads read `overview` and `pictures`, which are JSON, and are only ever replaced whole."""

    def __init__(self, listen: ListenSettings, site: RuleWatcher) -> None:
        self._listen, self._site = listen, site
        self.overview = b""
        self.pictures: dict[str, bytes] = {}
        self._viewers, self._watched = 0, threading.Event()

    @contextmanager
    def viewer(self) -> Iterator[None]:
        """Count an open page. Decoders make previews only while one is open."""
        self._viewers += 1
        self._watched.set()
        try:
            yield
        finally:
            self._viewers -= 1
            if not self._viewers:
                self._watched.clear()

    def follow_states(self, subscriber: Subscriber) -> NoReturn:
        channel_table, events, counts = (
            ChannelTable(),
            deque[Mapping[str, Any]](maxlen=_EVENTS_KEPT),
            dict[str, Mapping[str, Any]](),
        )
        while True:
            for message in messages_for(subscriber, 0.5):
                channel_table.note(message)
                if isinstance(message, Event):
                    events.appendleft(message.raw)
                elif isinstance(message, Count):
                    counts[message.channel] = message.raw
            if self._site.has_changed():
                self._site.reread()
            channels = [
                {
                    "name": line.channel,
                    "state": line.state,
                    "dozing": line.dozing,
                    "reason": line.status.reason if line.status else "",
                    "rate": line.rate,
                    "age": line.age,
                    "shapes": asdict(self._site.rules.of(line.channel).shapes),
                    "count": counts.get(line.channel),
                }
                for line in channel_table.lines()
            ]
            self.overview = msgspec.json.encode(
                {"channels": channels, "events": list(events), "silent": subscriber.silent}
            )

    def follow_pictures(self) -> NoReturn:
        while True:
            self._watched.wait()
            with subscribed(self._listen, ("det", "preview")) as subscriber:
                previews: dict[tuple[str, str], Preview] = {}
                while self._watched.is_set():
                    for message in messages_for(subscriber, 0.25):
                        if isinstance(message, Preview):
                            previews[message.node, message.channel] = message
                        elif isinstance(message, Frame):
                            self._pair(previews.pop((message.node, message.channel), None), message)
            self.pictures = {}

    def _pair(self, preview: Preview | None, frame: Frame) -> None:
        """Put a preview and its boxes in one message, so that the page never draws boxes on another frame."""
        if preview and (preview.epoch, preview.frame) == (frame.epoch, frame.frame):
            shown = {key: frame.raw[key] for key in ("channel", "frame", "width", "height")}
            shown["objects"] = [{**item, "embedding": None} for item in frame.raw["objects"]]  # large, and not drawn
            self.pictures = {**self.pictures, frame.channel: msgspec.json.encode({**shown, "jpeg": preview.jpeg})}
