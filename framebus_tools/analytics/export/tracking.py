"""Gives a sequence's objects their ids, unless they have them, and keeps the running counts."""

from collections import Counter
from itertools import count

from framebus import Detection, Frame
from framebus_tools.analytics.export.sequences import Sequence, all_objects
from framebus_tools.analytics.tracked_frames import as_detected
from framebus_tools.site.shapes import Rules


def needs_tracker(sequence: Sequence, rules: Rules) -> bool:
    """Results that have ids are tracked again only for the counts."""
    return not sequence.has_ids or rules.has_shapes


class Tracking:
    def __init__(self, sequence: Sequence, rules: Rules) -> None:
        self._has_ids, self._rules, self._analytics = sequence.has_ids, rules, None
        self._totals: Counter[tuple[str, str]] = Counter()
        if needs_tracker(sequence, rules):
            from framebus_tools.analytics.step import ChannelAnalytics  # it needs the extra `track`

            self._analytics = ChannelAnalytics(count(1))

    def step(self, frame: Frame) -> list[Detection]:
        objects = all_objects(frame)
        if self._analytics and (step := self._analytics.step(as_detected(frame), self._rules)):
            self._totals.update((event.name, event.direction or event.type) for event in step.events)
            return objects if self._has_ids else step.objects
        return objects

    def counts(self) -> list[str]:
        """A row of text for each line and zone."""
        totals, inside = self._totals, self._analytics.inside if self._analytics else Counter()
        lines = [f"{name}: {totals[name, 'in']} in, {totals[name, 'out']} out" for name in self._rules.lines]
        return lines + [f"{name}: {totals[name, 'enter']} entered, {inside[name]} inside" for name in self._rules.zones]
