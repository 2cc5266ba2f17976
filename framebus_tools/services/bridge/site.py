"""Decides whether a silent camera was removed from `site.yaml`, when no node has said so."""

import math
from collections.abc import Collection, Sequence

_MAX_PREDECESSORS = 8
_EDIT_SECONDS = 30.0  # by then a node has followed the edit

Lineage = tuple[str, ...]
"""The id of a bridge process, and those of its site's earlier ones, newest first."""


class Site:
    """Bridges of other sites may share the broker, so each camera's record there has the lineage of its bridge."""

    def __init__(self, bridge: str) -> None:
        self.cameras: frozenset[str] = frozenset()
        self._lineage: Lineage = (bridge,)
        self._removed_at: dict[str, float] = {}

    def set_cameras(self, cameras: Collection[str], now: float) -> None:
        removed = self._removed_at | dict.fromkeys(self.cameras, now)
        self._removed_at = {name: at for name, at in removed.items() if name not in cameras}
        self.cameras = frozenset(cameras)

    def find_predecessors(self, of_our_cameras: Sequence[Lineage]) -> None:
        """Our predecessors wrote most of our cameras' records. A few cameras may have come from another site."""
        for lineage in dict.fromkeys(of_our_cameras):
            if 2 * sum(other[0] in lineage for other in of_our_cameras) > len(of_our_cameras):
                ours = dict.fromkeys([self._lineage[0], *lineage, *self._lineage])
                self._lineage = tuple(ours)[: 1 + _MAX_PREDECESSORS]

    def lineage_for(self, name: str) -> Lineage:
        """Empty for a channel that is no camera of the file."""
        return self._lineage if name in self.cameras or name in self._removed_at else ()

    def note_heard(self, name: str, at: float) -> None:
        """A camera that is still heard long after it has left the file belongs to another site now."""
        if at - self._removed_at.get(name, at) > _EDIT_SECONDS:
            del self._removed_at[name]

    def has_removed(self, name: str, at_broker: Lineage) -> bool:
        if name not in self.cameras and at_broker and at_broker[0] in self._lineage:
            self._removed_at.setdefault(name, -math.inf)
        return name in self._removed_at
