"""Makes a report: the counts of each zone and line in each period, and what they leave out."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from natsort import natsorted

from framebus_tools.analytics.report.groups import group_events, values_of
from framebus_tools.analytics.report.occupancy import medians, peaks, peaks_apart
from framebus_tools.analytics.report.periods import Counts, Periods, Question, Times, check_size, periods_of
from framebus_tools.analytics.report.series import Group, MissedFrames, Series
from framebus_tools.analytics.report.watched import Place, Watched, watched_places

PAIRS = {"zone": ("enter", "exit"), "line": ("in", "out")}
_UNDATED = "SELECT DISTINCT channel FROM sources JOIN stretches USING (origin, epoch) WHERE start IS NULL"


@dataclass(frozen=True)
class LabelCounts:
    """`counts` is by `enter`, `exit`, `dwell`, `in` or `out`. The last two are NaN where they are not known.

    `value` is the label of the attribute that was asked for.
    """

    label: str | None
    value: str | None
    counts: dict[str, Counts]
    peak_inside: Times
    median_dwell: Times

    @property
    def is_empty(self) -> bool:
        return not any(each.any() for each in (*self.counts.values(), self.peak_inside > 0))


@dataclass(frozen=True)
class PlaceCounts:
    """Where nothing was counted, `labels` has one entry, whose label is None."""

    place: Place
    labels: list[LabelCounts]
    watched: Watched
    missed_frames: Counts

    def pair(self) -> dict[str, Counts]:
        """A line's `in` and `out`, or a zone's `enter` and `exit`, with all labels added up."""
        return {what: np.sum([one.counts[what] for one in self.labels], axis=0) for what in PAIRS[self.place.kind]}


@dataclass(frozen=True)
class Report:
    """`warnings` say what the figures leave out."""

    question: Question
    periods: Periods
    places: list[PlaceCounts]
    warnings: list[str]


def make_report(database: sqlite3.Connection, question: Question) -> Report:
    if question.attribute:
        group_events(database, question.attribute)
    return _Counting(database, question).report()


class _Counting:
    def __init__(self, database: sqlite3.Connection, question: Question) -> None:
        self._database, self._question, self._periods = database, question, periods_of(database, question)
        self._migrated: dict[tuple[str | None, ...], int] = {
            (channel, name, what, label): total
            for channel, name, what, label, total in database.execute("SELECT * FROM migrated")
            if question.selection.has(channel, name, label)
        }
        self._undated = {each for (each,) in database.execute(_UNDATED) if question.selection.has_channel(each)}
        self._rows, self._uncertain, self._expired, self._lacks_figures = 0, 0, 0, False
        self._sums = cache(self._series)

    def report(self) -> Report:
        selection, watched = self._question.selection, watched_places(self._database, self._periods)
        labels: dict[Place, set[str]] = defaultdict(set, {place: set() for place in watched})
        for channel, name, what, label in self._database.execute("SELECT channel, name, what, label FROM totals"):
            if selection.has(channel, name, label):
                labels[Place(channel, name, "line" if what in PAIRS["line"] else "zone")].add(label)
        missed = cache(lambda channel: MissedFrames(self._database, self._periods, channel).counts())
        places = []
        for place in natsorted(sorted(each for each in labels if selection.has_place(each.channel, each.name))):
            spans = watched.get(place) or Watched.union([])
            ordered = natsorted(sorted(labels[place]))
            every = (self._label(place, label, spans, each) for label in ordered for each in self._groups(place, label))
            found = [self._admit(each) for each in every if not each.is_empty]
            if found or place in watched:
                found = found or [self._admit(self._label(place, None, spans))]
                places.append(PlaceCounts(place, found, spans, missed(place.channel)))
        return Report(self._question, self._periods, places, self._warnings())

    def _groups(self, place: Place, label: str) -> list[Group] | list[None]:
        if not self._question.attribute:
            return [None]
        return [*map(Group, values_of(self._database, self._periods, place, label)), Group(None)]

    def _admit(self, counts: LabelCounts) -> LabelCounts:
        self._rows += len(self._periods) * len(counts.counts)
        check_size(self._rows)
        return counts

    def _label(self, place: Place, label: str | None, watched: Watched, group: Group | None = None) -> LabelCounts:
        periods, counts, value = self._periods, {}, group.value if group else None

        def read(what: str, *columns: str) -> tuple[Series, Times]:
            series = Series(self._database, periods, place.channel, (place.name, what, label or ""), group)
            events = series.events(*columns)
            undated = self._migrated.get((place.channel, place.name, what, label), 0) * (value is None)
            counts[what] = periods.sums(events[0]) + series.expired + undated * self._question.is_for_totals
            self._uncertain += series.uncertain
            self._expired += int(series.expired.sum())
            return series, events

        if place.kind == "line":
            read("in"), read("out")
            unknown = np.full(len(periods), np.nan)
            return LabelCounts(label, value, counts, unknown, unknown)
        apart = ["stretch"] * (place.channel in self._undated)  # files that were analysed at once were not shot at once
        entries, (entered, *entered_in) = read("enter", *apart)
        exits, (left, dwells, gone, *gone_in) = read("exit", "dwell", "gone", *apart)
        read("dwell")
        if not counts["dwell"].any():
            del counts["dwell"]
        if apart:
            before = entries.before_by_stretch() - exits.before_by_stretch()
            came, went = np.array([entered, *entered_in]), np.array([gone, *gone_in])
            peak = peaks_apart(periods.edges, before, came, went).astype(float)
        else:
            inside = entries.before() - exits.before() + np.cumsum(entries.expired - exits.expired)
            peak = (inside + peaks(periods.edges, entered, gone)).astype(float)
        median = medians(periods.edges, left, dwells)
        if value is not None:  # some of its events may be in the sums
            entries, exits = (self._sums(place, what, label or "") for what in PAIRS["zone"])
        summed = entries.has_sums | exits.has_sums
        peak[summed | (watched.seconds(periods) + periods.sums(entered) + periods.sums(left) == 0)] = np.nan
        median[exits.has_sums] = np.nan
        self._lacks_figures |= bool(summed.any())
        return LabelCounts(label, value, counts, peak, median)

    def _series(self, place: Place, what: str, label: str) -> Series:
        return Series(self._database, self._periods, place.channel, (place.name, what, label))

    def _warnings(self) -> list[str]:
        warnings = []
        if undated := sum(self._migrated.values()):
            fate = (
                "They are in the counts, but not in the other figures"
                if self._question.is_for_totals
                else "They are left out here: a report with no --by, --since or --until has them"
            )
            warnings.append(f"An earlier release kept no times for {undated:,} of the events. {fate}.")
        if self._undated:
            warnings.append(
                "Some files do not say when they were shot, so their times and watched time are those of the analysis. "
                "For reports by time, analyse them again with --start-time."
            )
        if self._expired and (attribute := self._question.attribute):
            warnings.append(f"Retention has deleted the {attribute} of {self._expired:,} of the events.")
        if self._lacks_figures:
            warnings.append("Retention has left only the counts of some periods, so they have no peak or median.")
        if self._uncertain:
            warnings.append(
                f"Retention has left only the quarter of an hour of {self._uncertain:,} of the events, and --since or "
                "--until falls in it. They count as before that time. For exact counts, give a whole quarter."
            )
        if not self._rows:
            warnings.append("No zone or line was watched in this time.")
        return warnings
