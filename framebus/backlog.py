"""The queue of a slow `newest_only` reader. A newer frame, preview or repeated state replaces the waiting one."""

from collections import OrderedDict
from collections.abc import Hashable

import msgpack

from framebus.inbox import Delivery

_STATE_KEYS = {b"status": ("node", "state", "reason", "warning"), b"count": ("node", "zones", "lines", "missed")}


class Backlog:
    """A replaced message keeps its place in the queue, so that a busy channel starves no other."""

    def __init__(self) -> None:
        self._waiting: OrderedDict[Hashable, Delivery] = OrderedDict()
        self._states: dict[Hashable, tuple[object, Hashable]] = {}  # each topic's latest state, and its place

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, delivery: Delivery) -> None:
        self._waiting[self._place(*delivery)] = delivery

    def take(self) -> Delivery:
        return self._waiting.popitem(last=False)[1]

    def _place(self, endpoint: str, parts: list[bytes]) -> Hashable:
        topic, kind = (endpoint, parts[0]), parts[0].partition(b"/")[0]
        if kind in (b"det", b"preview"):
            return topic
        if (state := _state(kind, parts[-1])) is None:
            return object()
        if topic not in self._states or self._states[topic][0] != state:
            self._states[topic] = state, object()
        return self._states[topic][1]


def _state(kind: bytes, payload: bytes) -> list[object] | None:
    """What a status or a count says, without its counters. None for any other message."""
    try:
        keys, raw = _STATE_KEYS[kind], msgpack.unpackb(payload)
        return [raw.get(key) for key in keys]
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
