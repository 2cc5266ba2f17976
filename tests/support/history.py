"""Writes histories as a tracker does, from a script of who was where."""

import json
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from unittest import mock

from hypothesis import strategies as st

from framebus import Frame
from framebus_tools.analytics.history.reading import read_history
from framebus_tools.analytics.report.clock import Clock
from framebus_tools.analytics.report.counting import make_report
from framebus_tools.analytics.report.formats import as_json
from framebus_tools.analytics.report.periods import Question
from framebus_tools.analytics.store import open_store

DAY = 86400
DWELL_FRAMES = 6


def unix(text):
    return datetime.fromisoformat(text).timestamp()


NOON = unix("2025-06-02T12:00Z")


class Visitor(NamedTuple):
    """Crosses the line inwards in frame `came`, is in the zone from then, and is out of it in frame `went`."""

    came: int
    went: int
    label: str = "person"


def visitors(frames):
    stays = st.tuples(st.integers(0, frames - 1), st.integers(1, frames // 2), st.sampled_from(["person", "dog"]))
    return st.lists(stays.map(lambda stay: Visitor(stay[0], stay[0] + stay[1], stay[2])), max_size=12)


@dataclass(frozen=True)
class Footage:
    """One epoch. With `analysed`, it is a file that was shot at `start`, and analysed a hundred times as fast."""

    visitors: list
    start: float = NOON
    interval: float = 10.0
    channel: str = "gate"
    epoch: str = "e"
    analysed: float | None = None
    file: str | None = None
    zone: str = "hall"
    line: str = "door"

    def frame(self, number):
        pts = number * self.interval
        times = {"time": self.start + pts}
        if self.analysed:
            times = {"time": self.analysed + pts / 100, "recorded": self.start + pts}
        rest = {"node": "n", "seq": number, "width": 640, "height": 360, "objects": (), "file": self.file}
        return Frame(channel=self.channel, epoch=self.epoch, frame=number, pts=pts, **times, **rest)

    def count(self, store, frames, source=None, camera=None, missed=(), ends=True):
        """Returns the events. Whoever is in the zone in the first frame enters it then."""
        stretch, inside, every = store.begin(camera or self.channel, self.frame(frames[0]), source), {}, []
        stretch.watch([self.zone], [self.line])
        for number in frames:
            stretch.extend(frame := self.frame(number))
            stretch.miss(dict(missed).get(number, 0))
            found = list(self._happenings(number, inside, is_last=ends and number == frames[-1]))
            stretch.add(events := [self._event(frame, *each) for each in found])
            every += events
        if ends:
            stretch.end()
        return every

    def _happenings(self, number, inside, is_last):
        for track, visitor in enumerate(self.visitors):
            if number == visitor.came:
                yield track, {"type": "cross", "name": self.line, "direction": "in"}
            here = visitor.came <= number < visitor.went
            if here and track not in inside:
                inside[track] = number
                yield track, {"type": "enter"}
            elif here and number - inside[track] == DWELL_FRAMES:
                yield track, {"type": "dwell", "dwell": DWELL_FRAMES * self.interval}
            if track in inside and (is_last or not here):
                dwell = (number - inside.pop(track)) * self.interval
                yield track, {"type": "exit", "dwell": dwell, "reason": "ended" if here else "left"}

    def _event(self, frame, track, details):
        when = {key: getattr(frame, key) for key in ("epoch", "frame", "pts", "time", "recorded")}
        who = {"track_id": track, "label": self.visitors[track].label, "box": [1.0, 2.0, 3.0, 4.0]}
        return {"id": f"{track}-{frame.frame}", "name": self.zone, **who, **when, **details}


class Killed(BaseException):
    """Leaves the store with no chance to save anything more."""


@contextmanager
def killed_store(folder):
    with suppress(Killed), open_store(str(folder)) as store:
        yield store
        raise Killed


@contextmanager
def days_later(days):
    with mock.patch("time.time", return_value=datetime.now().timestamp() + days * DAY):
        yield


def expire_all(folder):
    with days_later(2), open_store(str(folder), keep_days=1):
        pass


def expire_frames(folder, before):
    """Retention takes the events of the earlier frames."""
    query(folder, f"UPDATE events SET stored = 0 WHERE frame < {before}")
    with open_store(str(folder), keep_days=1):
        pass


def query(folder, statement):
    with closing(sqlite3.connect(folder / "totals.sqlite")) as database, database:
        return database.execute(statement).fetchall()


def totals(folder):
    return Counter({tuple(key): total for *key, total in query(folder, "SELECT * FROM totals")})


def tally(events, channel="gate"):
    return Counter((channel, each["name"], each.get("direction") or each["type"], each["label"]) for each in events)


def report(folder, by=None, since=None, until=None, zone="UTC", attribute=None):
    question = Question(Clock.named(zone), by, since, until, attribute)
    return read_history(folder, lambda database: make_report(database, question))


def rows(folder, *question, **more):
    return json.loads(as_json(report(folder, *question, **more)))
