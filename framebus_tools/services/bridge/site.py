"""Tells a camera that was taken out of `site.yaml` from one whose node is away, where no node has said so."""

import math
from collections.abc import Collection, Iterable

_NEIGHBOURS = 3
_EDIT_SECONDS = 30.0  # by then a node has followed the edit


class Site:
    """Bridges of other sites may share the broker. So each camera's record there names a few others of its site."""

    def __init__(self) -> None:
        self.cameras: frozenset[str] = frozenset()
        self._first: list[str] = []
        self._removed_at: dict[str, float] = {}

    def follow(self, cameras: Collection[str], now: float) -> None:
        removed = self._removed_at | dict.fromkeys(self.cameras, now)
        self._removed_at = {name: at for name, at in removed.items() if name not in cameras}
        self.cameras, self._first = frozenset(cameras), sorted(cameras)[: _NEIGHBOURS + 1]

    def note_heard(self, name: str, at: float) -> None:
        """A camera that goes on after it has left the file belongs to some other node now."""
        if at - self._removed_at.get(name, at) > _EDIT_SECONDS:
            del self._removed_at[name]

    def neighbours_of(self, name: str) -> tuple[str, ...]:
        is_known = name in self.cameras or name in self._removed_at
        return tuple(other for other in self._first if other != name)[:_NEIGHBOURS] if is_known else ()

    def has_removed(self, name: str, former_neighbours: Iterable[str]) -> bool:
        if name not in self.cameras and not self.cameras.isdisjoint(former_neighbours):
            self._removed_at.setdefault(name, -math.inf)
        return name in self._removed_at
