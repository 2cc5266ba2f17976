"""Tells a camera that was removed from one whose node is away, where the `removed` status was not heard.

A node has a new id at each start. So it is recognised by its cameras, and takes over the site id that they had.
A camera was removed if the node of its site is running without it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from framebus import Status
from framebus.messages import REPLAY_PREFIX
from framebus_tools.services.bridge.channel import SILENCE_SECONDS, node_of

GRACE_SECONDS = 10.0
_SETTLE_SECONDS = SILENCE_SECONDS + 0.5  # until all its cameras are heard, and its earlier self is silent


class Source(msgspec.Struct, frozen=True):
    """What a bridge listens to, as digests. Bridges in containers on several hosts may have the same `endpoints`."""

    endpoints: str = ""
    host: str = ""


class Origin(msgspec.Struct, frozen=True):
    """Where a channel was last heard. `publisher` is its node or its tracker."""

    source: Source = Source()
    publisher: str = ""
    node: str = ""
    site: str = ""


@dataclass
class _Node:
    publisher: str
    since: float
    heard: float
    site: str = ""


class Sites:
    def __init__(self, source: Source, has_one_endpoint: bool) -> None:
        self._source, self._has_one_endpoint = source, has_one_endpoint
        self._nodes: dict[str, _Node] = {}

    def note(self, status: Status, now: float) -> None:
        name = node_of(status)
        if name not in self._nodes or now - self._nodes[name].heard >= SILENCE_SECONDS:
            self._nodes[name] = _Node(status.node, now, now)
        self._nodes[name].heard = now

    def update(self, origins: Iterable[tuple[Origin, str | None]], now: float) -> None:
        """`origins` has each channel's last origin, and the node that has the channel now."""
        self._nodes = {name: node for name, node in self._nodes.items() if now - node.heard < SILENCE_SECONDS}
        new = [name for name, node in self._nodes.items() if not node.site and now - node.since >= _SETTLE_SECONDS]
        by_node: defaultdict[str | None, list[Origin]] = defaultdict(list)
        for origin, node in origins if new else ():
            if self.is_ours(origin):
                by_node[node].append(origin)
        for name in new:
            site = self._site_of(name, by_node[name], by_node[None])
            is_taken = any(node.site == site for node in self._nodes.values())
            self._nodes[name].site = f"{name}+" if is_taken else site

    def is_ours(self, origin: Origin) -> bool:
        return origin.source.endpoints == self._source.endpoints

    def origin_of(self, status: Status) -> Origin | None:
        """None while its node is too new."""
        node = self._nodes.get(name := node_of(status))
        return Origin(self._source, status.node, name, node.site) if node and node.site else None

    def has_dropped(self, origin: Origin, last_heard: float) -> bool:
        nodes = (node for node in self._nodes.values() if node.site == origin.site)
        return any(node.heard - max(node.since, last_heard) >= GRACE_SECONDS for node in nodes)

    def _site_of(self, name: str, its_cameras: list[Origin], unheard: list[Origin]) -> str:
        publisher = self._nodes[name].publisher
        if name.startswith(REPLAY_PREFIX) or publisher.startswith(REPLAY_PREFIX):
            return publisher  # a recording may lack some of the site's cameras
        origins = [each for each in (*its_cameras, *unheard) if each.node == name] or its_cameras
        if not origins and self._has_one_endpoint and len(self._nodes) == 1:  # it restarted with only new cameras
            origins = [each for each in unheard if each.source == self._source and each.publisher != publisher]
        sites = {each.site for each in origins}
        return sites.pop() if len(sites) == 1 else name
