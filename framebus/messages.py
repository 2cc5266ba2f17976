"""The messages that a node publishes. docs/messages.md is their specification."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import msgpack

VERSION = 1
ALIVE_TOPIC = b"alive/"
CHANNEL_PATTERN = r"\A[A-Za-z0-9_.-]{1,64}\Z"


@dataclass(frozen=True, slots=True)
class Detection:
    """One object. `box` is (x1, y1, x2, y2) in the source frame's pixels."""

    box: tuple[float, float, float, float]
    score: float
    class_id: int
    label: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """The objects in one analysed frame, best first. `raw` is the map as it was published."""

    channel: str
    node: str
    seq: int
    epoch: str
    frame: int
    pts: float | None
    time: float
    width: int
    height: int
    objects: tuple[Detection, ...]
    file: str | None = None
    reused: bool = False
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """A channel's state, and its counters since the node started."""

    channel: str
    node: str
    seq: int
    state: str
    reason: str
    decoder: str
    frames: str
    model: str
    decoded: int
    analysed: int
    skipped: int
    dropped: int
    errors: int
    reconnects: int
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)


_FRAME_KEYS = {item.name for item in fields(Frame)} - {"raw", "objects"}
_STATUS_KEYS = {item.name for item in fields(Status)} - {"raw"}


def check_channel(name: str) -> str:
    if not re.match(CHANNEL_PATTERN, name):
        raise ValueError(f"{name!r} is not a channel name: use 1 to 64 of A-Z a-z 0-9 _ . -")
    return name


def topic(kind: str, channel: str) -> bytes:
    return f"{kind}/{channel}/".encode()


def parse(parts: list[bytes]) -> Frame | Status:
    """Read a `det/` or `status/` message, ignoring keys that this release does not know."""
    try:
        name, payload = parts
        raw = msgpack.unpackb(payload)
        if name.startswith(b"status/"):
            return Status(**{key: raw[key] for key in _STATUS_KEYS}, raw=raw)
        objects = (Detection(tuple(o["box"]), o["score"], o["class_id"], o["label"]) for o in raw["objects"])
        return Frame(**{key: raw[key] for key in _FRAME_KEYS if key in raw}, objects=tuple(objects), raw=raw)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the message on {parts[0][:80]!r} is not from framebus: {error!r}") from None
