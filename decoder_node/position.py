"""A place in a source, from which a channel goes on after the node or its decoder has restarted."""

import os

from msgspec import Struct, field


class Bookmark(Struct, frozen=True):
    """The next frame to send. `lap` counts the source's openings, and `sent` the frames before this one."""

    series: str = field(default_factory=lambda: os.urandom(4).hex())
    lap: int = 0
    frame: int = 0
    sent: int = 0

    @property
    def epoch(self) -> str:
        return f"{self.series}-{self.lap}"

    def next_lap(self) -> "Bookmark":
        return Bookmark(self.series, self.lap + 1, 0, self.sent)

    def past(self, epoch: str, frame: int) -> "Bookmark | None":
        """The place after that frame, or None if it is already behind us."""
        series, _, lap = epoch.partition("-")
        if series == self.series and (int(lap), frame) < (self.lap, self.frame):
            return None
        return Bookmark(series, int(lap), frame + 1, self.sent + 1)
