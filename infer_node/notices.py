"""What `framebus run` knows and its node does not, and must publish. Notices go back up the feed, in msgpack."""

import logging
from collections.abc import Mapping

from msgspec import Struct

from common.bus.protocol import SourceState
from common.sanitize import for_publishing

log = logging.getLogger(__name__)


class Outcome(Struct, frozen=True, tag=True):
    """The state of a channel whose decoder has exited, or never ran.

    `revision` is that of its camera, if it is a site's. The status of one that `stays` is repeated for good.
    """

    channel: str
    state: SourceState
    reason: str
    revision: str
    stays: bool


class Rejection(Struct, frozen=True, tag=True):
    """Why the edit with this serial number is not in force."""

    serial: int
    reason: str

    @classmethod
    def logged(cls, serial: int, cause: object) -> "Rejection":
        log.error("the configuration stays as it was: %s", cause)
        return cls(serial, for_publishing(cause))


class Watched(Struct, frozen=True, tag=True):
    """The topic prefixes of the previews that are wanted, while `run` publishes in the node's place."""

    prefixes: frozenset[bytes]


class Share(Struct, frozen=True, tag=True):
    """The cameras of the site that this host of a cluster runs, and those that it reports as having no host.

    Each has its term. `warning` is for every channel's status. A host `has_joined` once it has read the cluster.
    """

    terms: Mapping[str, int]
    unassigned: Mapping[str, int] = {}
    warning: str = ""
    has_joined: bool = False


Notice = Outcome | Rejection | Share | Watched
