"""MOTChallenge's text, in which frames and pixels count from 1."""

import logging
from typing import TextIO

from framebus_tools.analytics.export.sequences import Sequence
from framebus_tools.analytics.export.tracking import Tracking
from framebus_tools.site.shapes import Rules

log = logging.getLogger(__name__)


def write(sequence: Sequence, rules: Rules, file: TextIO) -> None:
    tracking, last = Tracking(sequence, rules), 0
    labels: set[str] = set()
    for frame in sequence:
        last = frame.frame + 1
        for item in tracking.step(frame):
            if item.track_id is not None:
                x1, y1, x2, y2 = item.box
                box = f"{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}"
                file.write(f"{last},{item.track_id},{box},{item.score:g},-1,-1,-1\n")
                labels.add(item.label)
    if not labels:
        log.warning("%s: no object was tracked, so its file is empty", sequence.name)
    if len(labels) > 1:
        listed = ", ".join(sorted(labels))
        log.warning("%s: this format has no classes, so these all count alike: %.200s", sequence.name, listed)
    if (analysed := len(sequence)) < last:
        log.warning("%s: %d of %d frames were analysed, and the others score as misses", sequence.name, analysed, last)
