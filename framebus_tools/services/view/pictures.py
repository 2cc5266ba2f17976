"""The latest picture of each channel. Decoders make previews only for the channels that a page has in sight."""

import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NoReturn

import msgspec

from framebus import Frame, Preview
from framebus_tools.analytics.tracked_frames import is_tracked
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.services.view.pairing import Pair, Pairing
from framebus_tools.settings import ListenSettings

_WANTED_SECONDS = 5.0  # after a page has last asked
_ROUND_SECONDS = 0.03
_MAX_KEPT = 1024


@dataclass(frozen=True)
class Picture:
    """`json` has the JPEG and its objects. `taken_at` is when the camera's frame was read, by our monotonic clock."""

    id: str
    taken_at: float
    json: bytes

    @classmethod
    def of(cls, pair: Pair) -> "Picture":
        frame = pair.frame
        objects = [*frame.raw["objects"], *frame.raw.get("untracked", ())]
        shown = {key: frame.raw[key] for key in ("channel", "frame", "width", "height")}
        shown["objects"] = [{**item, "embedding": None} for item in objects]  # large, and not drawn
        taken_at = pair.at
        if frame.file is None and not pair.preview.replayed:  # a file is read ahead, and is no less current for that
            taken_at = min(pair.at, time.monotonic() - (time.time() - frame.time))
        name = f"{pair.preview.node}/{pair.preview.seq}/{is_tracked(frame)}"
        return cls(name, taken_at, msgspec.json.encode({**shown, "jpeg": pair.preview.jpeg}))


class Pictures:
    """`follow` has a thread of its own. It needs no lock, as `latest` and `_asked` are only ever replaced whole."""

    def __init__(self, listen: ListenSettings) -> None:
        self._listen = listen
        self.latest: Mapping[str, Picture] = {}
        self._asked: Mapping[str, float] = {}

    def want(self, channels: Iterable[str]) -> None:
        self._asked = {**self._wanted(), **dict.fromkeys(channels, time.monotonic())}

    def follow(self) -> NoReturn:
        pairings: dict[str, Pairing] = {}
        subscriber, subscription = None, ExitStack()
        while True:
            if (wanted := self._wanted().keys()) != pairings.keys():
                pairings = {name: pairings.get(name) or Pairing() for name in wanted}
                listen = replace(self._listen, channel=tuple(wanted))
                with subscription.pop_all():  # the old one ends after the new one has begun
                    subscriber = subscription.enter_context(subscribed(listen, ("det", "preview"))) if wanted else None
            if subscriber is None:
                time.sleep(3 * _ROUND_SECONDS)
                continue
            for message in messages_for(subscriber, _ROUND_SECONDS):
                if isinstance(message, Preview | Frame) and message.channel in pairings:
                    pairings[message.channel].note(message, time.monotonic())
            now = time.monotonic()
            self._keep({name: Picture.of(pair) for name, each in pairings.items() if (pair := each.take(now))})

    def _wanted(self) -> Mapping[str, float]:
        since = time.monotonic() - _WANTED_SECONDS
        return {name: asked for name, asked in self._asked.items() if asked > since}

    def _keep(self, new: Mapping[str, Picture]) -> None:
        """A dead camera's last picture stays, for a page that is opened later."""
        if new:
            older = [(name, picture) for name, picture in self.latest.items() if name not in new]
            self.latest = dict([*older, *new.items()][-max(_MAX_KEPT, len(new)) :])
