"""The node's side of a cluster: it is told which cameras to run, and reports its health."""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec import Struct

from infer_node.configuration import Configuration
from infer_node.notices import Share


class Pulse(Struct, frozen=True):
    """A healthy node has one every second.

    Attributes:
        starved: The cameras that it has found no decoder for.
        limit: How many cameras it has decoders for, if it has no spare one.
        bottleneck, more: From its `load`.
    """

    starved: frozenset[str] = frozenset()
    limit: int | None = None
    bottleneck: str = ""
    more: int | None = None


class Hosting(Protocol):
    """The host, where it is in the node's own process. Under `run` it is in the launcher, behind the feed."""

    share: Share

    @property
    def watched(self) -> frozenset[bytes]: ...

    def has_left(self) -> bool:
        """Whether the cameras have been handed over since `leave`, as far as they can be."""

    def follow(self, configuration: Configuration) -> None: ...

    def note_pulse(self, pulse: Pulse) -> None: ...

    def leave(self) -> None: ...

    def send(self, kind: str, channel: str, body: Mapping[str, Any], payload: bytes) -> None: ...
