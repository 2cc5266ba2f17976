"""Which of several hosts has a camera."""

import hashlib
import re
from dataclasses import dataclass

from common.errors import UsageError


@dataclass(frozen=True)
class Shard:
    index: int
    count: int

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text or "0/1")
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError("--shard must be I/N, with I from 0 to N - 1")
        return cls(int(match[1]), int(match[2]))

    def has(self, camera: str) -> bool:
        return owner(camera, self.count) == self.index


def owner(camera: str, shards: int) -> int:
    """Rendezvous hashing: when a shard is added, only the cameras that it wins move. Every release must agree on it."""
    return max(range(shards), key=lambda shard: hashlib.sha256(f"{shard}/{camera}".encode()).digest())
