"""Warns when a channel's settings would make its counts too low with no other sign."""

import logging
from collections.abc import Sequence

from framebus import Detection
from framebus_tools.analytics.rules import counts
from framebus_tools.site.shapes import Line, Rules, Zone

log = logging.getLogger(__name__)

OUTRUN = "the frame rate is too low to follow what moves, so counts may be wrong: raise --fps"
_OBJECTS_JUDGED = 200


class Doubts:
    """Each is logged once."""

    def __init__(self, channel: str) -> None:
        self._channel, self._rules = channel, Rules()
        self._objects = self._weak = 0
        self._kinds: dict[int, Detection] = {}
        self._said: set[str] = set()

    def note(self, objects: Sequence[Detection], rules: Rules, is_outrun: bool) -> None:
        if is_outrun:
            self._say(OUTRUN)
        if rules is not self._rules:
            self._rules, self._objects, self._weak = rules, 0, 0
        if self._objects < _OBJECTS_JUDGED:
            self._objects += len(objects)
            self._weak += sum(item.score < rules.tracker.track_threshold for item in objects)
            self._kinds |= {item.class_id: item for item in objects}
            if self._objects >= _OBJECTS_JUDGED:
                self.judge()

    def judge(self) -> None:
        """It happens by itself after enough objects. Call it at the end too."""
        rules, seen = self._rules, self._kinds.values()
        if 2 * self._weak > self._objects:
            threshold = rules.tracker.track_threshold
            self._say(f"most objects score under {threshold:g}, and are not tracked: see --track-threshold")
        shapes: list[tuple[str, Zone | Line]] = [*rules.zones.items(), *rules.lines.items()]
        for name, shape in shapes:
            if seen and not any(counts(shape, item) for item in seen):
                wanted, labels = (", ".join(sorted(names)) for names in (shape.classes, {item.label for item in seen}))
                self._say(f"{name} counts only {wanted}, and so far the objects were: {labels}")

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            log.warning("channel %s: %s", self._channel, text)
