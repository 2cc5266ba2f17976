"""From a map that was read from a file to a message. A file may have been edited, so each value is checked."""

from collections.abc import Callable
from dataclasses import MISSING, fields
from typing import Any

import msgpack

from framebus.detection import DETAILS, Detection, attributes_from, detection_from, plain_detection
from framebus.messages import KINDS, Message, check_channel

_LIMIT = 1e11  # of pixels, scores and seconds; as a Unix time, it is still a date
_INT_LIMIT = 2**63
_MAX_SIDE = 1 << 20
_MAX_ATTRIBUTES, _MAX_EMBEDDING, _MAX_KEYPOINTS = 4096, 16384, 1024
_NUMBERS = {float, int}


def _is_number(value: Any) -> bool:
    return type(value) in _NUMBERS and -_LIMIT / 2 < value < _LIMIT


def _is_int(value: Any) -> bool:
    return type(value) is int and -_INT_LIMIT <= value < _INT_LIMIT


def _is_box(value: Any) -> bool:
    return type(value) is list and len(value) == 4 and all(map(_is_number, value))


def _is_attributes(value: Any) -> bool:
    return type(value) is dict and len(value) <= _MAX_ATTRIBUTES and all(map(_is_attribute, value.values()))


def _is_attribute(value: Any) -> bool:
    return type(value) is dict and type(value.get("label")) is str and _is_number(value.get("score"))


def _is_embedding(value: Any) -> bool:
    return _is_list_of(_NUMBERS, value) and len(value) <= _MAX_EMBEDDING and sum(map(abs, value)) < _LIMIT


def _is_keypoints(value: Any) -> bool:
    return _is_list_of({list}, value) and len(value) <= _MAX_KEYPOINTS and all(map(_is_keypoint, value))


def _is_keypoint(value: list[Any]) -> bool:
    return len(value) == 3 and all(map(_is_number, value))


def _is_mask(value: Any) -> bool:
    """`Mask` itself checks the numbers."""
    is_whole = type(value) is dict and all(_is_list_of({int}, value.get(key)) for key in ("size", "counts"))
    return is_whole and len(value["size"]) == 2


def _is_list_of(types: set[type], value: Any) -> bool:
    return type(value) is list and types.issuperset(map(type, value))


def _is_totals(value: Any) -> bool:
    return type(value) is dict and all(type(totals) is dict for totals in value.values())


_Rule = tuple[Callable[[Any], bool], str]
_BY_TYPE: dict[object, _Rule] = {
    str: (lambda value: type(value) is str, "text"),
    str | None: (lambda value: value is None or type(value) is str, "text"),
    bool: (lambda value: type(value) is bool, "true or false"),
    bool | None: (lambda value: value is None or type(value) is bool, "true or false"),
    bytes: (lambda value: type(value) is bytes, "base64"),
    int: (_is_int, "a whole number"),
    int | None: (lambda value: value is None or _is_int(value), "a whole number"),
    float: (_is_number, "a number of seconds"),
    float | None: (lambda value: value is None or _is_number(value), "a number of seconds"),
}
_SIDE: _Rule = (lambda value: type(value) is int and 0 < value <= _MAX_SIDE, f"a whole number from 1 to {_MAX_SIDE}")
_BY_NAME: dict[str, _Rule] = {
    "width": _SIDE,
    "height": _SIDE,
    "box": (_is_box, "four numbers"),
    "objects": (lambda value: type(value) is list, "a list"),
    "timings": (lambda value: type(value) is dict and all(map(_is_number, value.values())), "a map of numbers"),
    "load": (lambda value: type(value) is dict, "a map"),
    "zones": (_is_totals, "a map of totals"),
    "lines": (_is_totals, "a map of totals"),
    "attributes": (_is_attributes, f"a map of up to {_MAX_ATTRIBUTES} names, each with a `label` and a `score`"),
    "embedding": (_is_embedding, f"a list of up to {_MAX_EMBEDDING} numbers"),
    "keypoints": (_is_keypoints, f"a list of up to {_MAX_KEYPOINTS} of [x, y, score]"),
    "mask": (_is_mask, "a `size` of two whole numbers, and a list of whole `counts`"),
}
_ANYTHING: _Rule = (lambda _: True, "")
_RULES = {
    name: [
        (
            item.name,
            item.default is item.default_factory is MISSING,
            *(_BY_NAME.get(item.name) or _BY_TYPE.get(item.type, _ANYTHING)),
        )
        for item in fields(kind)
        if item.name != "raw"
    ]
    for name, kind in KINDS.items()
}


def checked_message(kind: str, raw: dict[str, Any]) -> Message:
    """Raises ValueError for a key that is missing, or a wrong value."""
    values = {}
    for key, required, is_valid, wanted in _RULES[kind]:
        if key in raw:
            values[key] = value = raw[key]
            if not is_valid(value):
                raise ValueError(f"`{key}` must be {wanted}")
        elif required:
            raise ValueError(f"it has no `{key}`")
    check_channel(values["channel"])
    if kind == "det":
        values["objects"] = _detections(raw["objects"])
        if type(untracked := raw.get("untracked", [])) is not list:
            raise ValueError("`untracked` must be a list")
        _detections(untracked)
    elif kind == "event":
        values["box"], values["attributes"] = tuple(raw["box"]), attributes_from(raw.get("attributes"))
    try:
        msgpack.packb(raw)
    except (ValueError, OverflowError):
        raise ValueError("it holds broken text, too large a number, or too deep a list") from None
    return KINDS[kind](**values, raw=raw)


def checked_time(key: str, value: Any) -> float | None:
    if value is not None and not _is_number(value):
        raise ValueError(f"`{key}` must be a number of seconds")
    return None if value is None else float(value)


def _detections(objects: Any) -> tuple[Detection, ...]:
    """Most of a recount's reading is spent here, so the checks are inline. NaN fails every comparison."""
    found: list[Detection] = []
    limit = _LIMIT
    for item in objects:
        try:
            x1, y1, x2, y2 = item["box"]
            score, class_id, label, track_id = item["score"], item["class_id"], item["label"], item.get("track_id")
            if not (
                abs(x1) + abs(y1) + abs(x2) + abs(y2) + abs(score) < limit
                and type(label) is str
                and type(class_id) is int
                and abs(class_id) < limit
                and (track_id is None or _is_int(track_id))
                and ("detected_box" not in item or _is_box(item["detected_box"]))
            ):
                raise ValueError
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError(
                f"object {len(found) + 1} needs a `box` of four numbers, a `score`, a whole `class_id` and a `label`"
            ) from None
        if DETAILS.isdisjoint(item):
            found.append(plain_detection((x1, y1, x2, y2), score, class_id, label, track_id))
        else:
            found.append(_with_details(item, len(found) + 1))
    return tuple(found)


def _with_details(item: dict[str, Any], number: int) -> Detection:
    try:
        for key in sorted(DETAILS.intersection(item)):
            is_valid, wanted = _BY_NAME[key]
            if item[key] is not None and not is_valid(item[key]):
                raise ValueError(f"`{key}` must be {wanted}")
        return detection_from(item)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"object {number}: {error}") from None
