"""The messages that are published. docs/messages.md is their specification."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import msgpack

from framebus.detection import NO_ATTRIBUTES, Attribute, Detection, attributes_from, detection_from

if TYPE_CHECKING:
    from supervision import Detections

    from framebus.arrays import Arrays

VERSION = 1
ALIVE_TOPIC = b"alive/"
REPLAY_PREFIX = "replay-"
CHANNEL_PATTERN = r"\A[A-Za-z0-9_.-]{1,64}\Z"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Message:
    """`raw` is the map as it was published. In a cluster, `term` rises with each change of the camera's host."""

    channel: str
    node: str
    seq: int
    term: int | None = None
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def replayed(self) -> bool:
        """Whether `framebus replay` published it. A replay waits for a slow reader, and a node does not."""
        return self.node.startswith(REPLAY_PREFIX)


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame(_Message):
    """The objects in one analysed frame, best first. If it is `dozing`, nothing has changed since the one before."""

    epoch: str
    frame: int
    pts: float | None
    time: float
    width: int
    height: int
    objects: tuple[Detection, ...]
    file: str | None = None
    reused: bool = False
    recorded: float | None = None
    dozing: bool = False

    def to_numpy(self) -> "Arrays":
        """The objects, a row each. It needs numpy."""
        from framebus.arrays import to_numpy

        return to_numpy(self.objects, self.width, self.height)

    def to_supervision(self) -> "Detections":
        """The objects as `supervision.Detections`. It needs supervision."""
        from framebus.arrays import to_supervision

        return to_supervision(self.to_numpy())


@dataclass(frozen=True, slots=True, kw_only=True)
class Status(_Message):
    """A channel's state, and its counters since the node started.

    Attributes:
        warning: Why its results may be wrong.
        dozing: None without `--doze`.
        timings: Recent milliseconds a frame, for those of decode, wait, infer and publish that are known.
        load: The whole node's bottleneck and use of the CPU, once they are known.
        unanswered: Crops of published objects that got no answer from a secondary model.
        removed: It has `ended` because its camera was taken out of `site.yaml`.
        moved: It is `offline` here because another host of the cluster has the camera.
        rejected_edit: Why the newest edit of the node's `site.yaml` is not in force.
    """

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
    warning: str = ""
    dozing: bool | None = None
    timings: Mapping[str, float] = field(default_factory=dict, hash=False)
    load: Mapping[str, Any] = field(default_factory=dict, hash=False)
    unanswered: int = 0
    removed: bool = False
    moved: bool = False
    rejected_edit: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview(_Message):
    """A small JPEG of a frame. It arrives just before that frame's `Frame`."""

    epoch: str
    frame: int
    jpeg: bytes = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Event(_Message):
    """An object entered, dwelt in or left the zone `name`, or crossed that line: enter, dwell, exit or cross."""

    id: str
    type: str
    name: str
    track_id: int
    label: str
    box: tuple[float, float, float, float]
    epoch: str
    frame: int
    pts: float | None
    time: float
    dwell: float | None = None
    direction: str | None = None
    snapshot: str | None = None
    reason: str | None = None
    last_seen: float | None = None
    recorded: float | None = None
    attributes: Mapping[str, Attribute] = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True, kw_only=True)
class Count(_Message):
    """The totals of a channel's zones and lines, by name. `missed` frames never reached the tracker."""

    zones: Mapping[str, Mapping[str, Any]]
    lines: Mapping[str, Mapping[str, Any]]
    missed: int = 0


Message = Frame | Status | Preview | Event | Count
KINDS: dict[str, type[Message]] = {"det": Frame, "status": Status, "preview": Preview, "event": Event, "count": Count}
_KEYS = {kind: {item.name for item in fields(kind)} - {"raw"} for kind in KINDS.values()}


def check_channel(name: str) -> str:
    if not re.match(CHANNEL_PATTERN, name):
        raise ValueError("a channel name must be 1 to 64 of A-Z a-z 0-9 _ . -")
    return name


def topic(kind: str, channel: str) -> bytes:
    return f"{kind}/{channel}/".encode()


def kind_of(message: Message) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(message, kind))


def parse(parts: list[bytes]) -> Message:
    """Decodes a two-part message. Keys that this release does not know are only in `raw`."""
    try:
        name, payload = parts
        kind, raw = KINDS[name.partition(b"/")[0].decode()], msgpack.unpackb(payload)
        values = {key: raw[key] for key in _KEYS[kind] if key in raw}
        if kind is Frame:
            values["objects"] = tuple(map(detection_from, raw["objects"]))
        elif kind is Event:
            values["box"], values["attributes"] = tuple(raw["box"]), attributes_from(raw.get("attributes"))
        return kind(**values, raw=raw)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the message on {parts[0][:80]!r} is not from framebus: {error!r}") from None
