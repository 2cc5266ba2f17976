"""Judges the results of a real camera: the boxes that they keep, and how soon they come."""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.camera_footage import FRAME_RATE, GOP, PARKED_LEFT_OF, Footage
from benchmarks.contenders import RATE
from benchmarks.pipeline import Period
from framebus_tools.modelling.agreement import matches
from infer_node.models.detections import Detections


@dataclass(frozen=True)
class Result:
    """`frame` is the frame's place in the looped footage. `read_at` is when its result reached the benchmark."""

    frame: int
    read_at: float
    objects: Sequence[Mapping[str, Any]] = ()

    def detections(self, keep: Callable[[Mapping[str, Any]], bool]) -> Detections:
        rows = [[item["class_id"], item["score"], *item["box"]] for item in self.objects if keep(item)]
        return Detections.from_rows(np.array(rows, np.float64).reshape(-1, 6))


def by_camera(period: Period, starts: Sequence[int]) -> list[list[Result]]:
    """Camera `n` started at frame `starts[n]` of the footage."""
    found: list[list[Result]] = [[] for _ in starts]
    for moment, result in period.results():
        camera = int(result["channel"])
        found[camera].append(Result(starts[camera] + result["frame"], moment, result["objects"]))
    return found


def is_walker(item: Mapping[str, Any]) -> bool:
    return bool(item["box"][0] > PARKED_LEFT_OF)


def boxes_kept(
    plain: Sequence[Result], other: Sequence[Result], keep: Callable[[Mapping[str, Any]], bool] = bool
) -> tuple[int, int, int]:
    """How many boxes are in both, in `plain` and in `other`, at plain's frames. A result holds until the next."""
    held = [Result(-1, 0), *other]
    frames = [result.frame for result in held]
    pairs = ((each.detections(keep), held[bisect_right(frames, each.frame) - 1].detections(keep)) for each in plain)
    return matches(pairs)


def first_sightings(results: Sequence[Result], footage: Footage) -> dict[int, Result]:
    """The first result with the walker, by the number of the visit."""
    seen = (result for result in reversed(results) if any(map(is_walker, result.objects)))
    return {footage.visit(result.frame): result for result in seen}


def unanswered_frames(answered: Sequence[int], sent: range, footage: Footage, dozes: bool) -> int:
    """How many results a camera lacks for the frames `sent`, given the frames that it `answered` in time.

    RATE a second are due. A dozing camera owes that while the walker is in view, and otherwise one for each GOP.
    """
    due = {frame for frame in sent if not dozes or footage.shows_walker(frame)}
    lacking = max(0, math.floor(len(due) * RATE / FRAME_RATE) - len(due.intersection(answered)))
    whole_gops = range(math.ceil(sent.start / GOP), sent.stop // GOP)
    return max(lacking, len(set(whole_gops) - {frame // GOP for frame in answered}))
