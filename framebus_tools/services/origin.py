"""Where a status comes from. A tracker or a replay sends it again under a `node` of its own."""

from typing import NamedTuple

from framebus import Status
from framebus.messages import REPLAY_PREFIX


class HeardStatus(NamedTuple):
    at: float
    status: Status


def origin_of(status: Status) -> str:
    """The node's own id, also behind a tracker. A tracker of an earlier release sends no `origin`."""
    return str(status.raw.get("origin") or status.load.get("id") or status.node)


def is_from_replay(status: Status) -> bool:
    return status.replayed or origin_of(status).startswith(REPLAY_PREFIX)
