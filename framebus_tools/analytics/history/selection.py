"""Which cameras, zones, lines and labels of the history are asked for."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """With no `channels`, `name` or `label`, it has them all."""

    channels: Collection[str] = ()
    name: str | None = None
    label: str | None = None

    def has_channel(self, channel: str) -> bool:
        return not self.channels or channel in self.channels

    def has_place(self, channel: str, name: str) -> bool:
        return self.has_channel(channel) and self.name in (None, name)

    def has(self, channel: str, name: str, label: str) -> bool:
        return self.has_place(channel, name) and self.label in (None, label)
