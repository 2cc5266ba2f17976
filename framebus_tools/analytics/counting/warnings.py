"""Warns when a channel's settings would make its counts too low with no other sign."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from common.sanitize import printable
from framebus import Detection
from framebus_tools.analytics.rules import Unjudged, counts
from framebus_tools.site.shapes import Line, Rules, Zone
from infer_node.models.classes import normalised

log = logging.getLogger(__name__)

OUTRUN = "the frame rate is too low to follow what moves, so counts may be wrong: raise --fps"
_OBJECTS_JUDGED = 200
_SHOWN = 12


@dataclass
class _WhereCheck:
    """One attribute of a rule's `where`, and what the first objects of the rule's classes had."""

    rule: str
    shape: Zone | Line
    name: str
    objects: int = 0
    names: set[str] = field(default_factory=set)
    labels: set[str] = field(default_factory=set)

    def note(self, item: Detection) -> None:
        if self.objects < _OBJECTS_JUDGED and counts(self.shape, item):
            self.objects += 1
            self.names.update(item.attributes)
            self.labels.update(each.label for name, each in item.attributes.items() if normalised(name) == self.name)

    @property
    def warning(self) -> str | None:
        wanted = self.shape.where[self.name]
        if not self.objects or wanted.intersection(map(normalised, self.labels)):
            return None
        asks = f"{self.rule} counts only where {self.name} is {_listed(wanted)}, and so far"
        if self.labels:
            return f"{asks} it was: {_listed(self.labels)}"
        others = f"They had: {_listed(self.names)}" if self.names else "It needs a secondary model for their class"
        return f"{asks} no object had that attribute. {others}"


class CountWarnings:
    """Watches one channel's objects. Each warning is logged once."""

    def __init__(self, channel: str) -> None:
        self._channel, self._rules = channel, Rules()
        self._objects = self._weak = 0
        self._kinds: dict[int, Detection] = {}
        self._checks: list[_WhereCheck] = []
        self._logged: set[str] = set()

    def note(self, objects: Sequence[Detection], rules: Rules, is_outrun: bool) -> None:
        if is_outrun:
            self._warn(OUTRUN)
        if rules is not self._rules:
            self._rules, self._objects, self._weak = rules, 0, 0
            self._checks = [_WhereCheck(rule, shape, name) for rule, shape in _shapes(rules) for name in shape.where]
        for check in list(self._checks):
            for item in objects:
                check.note(item)
            if check.objects >= _OBJECTS_JUDGED:
                self._checks.remove(check)
                self._warn(check.warning)
        if self._objects < _OBJECTS_JUDGED:
            self._objects += len(objects)
            self._weak += sum(item.score < rules.tracker.track_threshold for item in objects)
            self._kinds |= {item.class_id: item for item in objects}
            if self._objects >= _OBJECTS_JUDGED:
                self._judge_objects()

    def note_unjudged(self, unjudged: Iterable[Unjudged]) -> None:
        for rule, attribute in sorted(unjudged):
            self._warn(f"{rule} left out an object that never got the attribute {attribute}, so counts may be too low")

    def judge(self) -> None:
        """Logs the warnings that are due so far. `note` does so after enough objects; call this at the end too."""
        self._judge_objects()
        for check in self._checks:
            self._warn(check.warning)

    def _judge_objects(self) -> None:
        rules, seen = self._rules, self._kinds.values()
        if 2 * self._weak > self._objects:
            threshold = rules.tracker.track_threshold
            self._warn(f"most objects score under {threshold:g}, and are not tracked: see --track-threshold")
        for name, shape in _shapes(rules):
            if seen and not any(counts(shape, item) for item in seen):
                wanted, labels = (", ".join(sorted(names)) for names in (shape.classes, {item.label for item in seen}))
                self._warn(f"{name} counts only {wanted}, and so far the objects were: {labels}")

    def _warn(self, text: str | None) -> None:
        if text and text not in self._logged:
            self._logged.add(text)
            log.warning("channel %s: %s", self._channel, text)


def _shapes(rules: Rules) -> list[tuple[str, Zone | Line]]:
    return [*rules.zones.items(), *rules.lines.items()]


def _listed(words: Iterable[str]) -> str:
    ordered = sorted(words)
    return printable(", ".join(ordered[:_SHOWN] + ["…"] * (len(ordered) > _SHOWN)))
