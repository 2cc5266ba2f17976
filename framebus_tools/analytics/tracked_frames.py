"""A tracker's `det/` message, and the way back from it to what the detector saw."""

from collections.abc import Iterable, Mapping
from typing import Any

from framebus import Detection, Frame
from framebus.checks import checked_message

_OURS = ("track_id", "detected_box")

Body = Mapping[str, Any]


def as_tracked(frame: Frame, objects: Iterable[tuple[int, Detection]]) -> Body:
    """The body of a tracked `det/` message. `objects` are those that are kept, each with its index in the frame."""
    tracked, untracked = [], []
    for index, item in objects:
        raw = frame.raw["objects"][index]
        if item.track_id is None:
            untracked.append(raw)
        else:
            tracked.append({**raw, "box": item.box, "track_id": item.track_id, "detected_box": raw["box"]})
    return {**frame.raw, "objects": tracked, "untracked": untracked}


def is_tracked(frame: Frame) -> bool:
    return "untracked" in frame.raw or any(item.track_id is not None for item in frame.objects)


def as_detected(frame: Frame) -> Frame:
    """The frame as the detector gave it, so that tracking a tracker's frames gives the same events again."""
    if not is_tracked(frame):
        return frame
    objects = [
        {key: value for key, value in raw.items() if key not in _OURS} | {"box": raw.get("detected_box", raw["box"])}
        for raw in sorted([*frame.raw["objects"], *frame.raw.get("untracked", ())], key=lambda raw: -raw["score"])
    ]
    detected = checked_message("det", {**frame.raw, "objects": objects, "untracked": []})
    assert isinstance(detected, Frame)
    return detected
