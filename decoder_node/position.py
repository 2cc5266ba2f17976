"""A position in a source, from which a channel goes on after the node or its decoder has restarted."""

import os

from msgspec import Struct, field


class Position(Struct, frozen=True):
    """The next frame to send. An epoch is a random `series` and a count of openings; `sent` counts earlier frames."""

    series: str = field(default_factory=lambda: os.urandom(4).hex())
    opening: int = 0
    frame: int = 0
    sent: int = 0

    @property
    def epoch(self) -> str:
        return f"{self.series}-{self.opening}"

    def next_epoch(self) -> "Position":
        return Position(self.series, self.opening + 1, 0, self.sent)

    def past(self, epoch: str, frame: int) -> "Position | None":
        """The position after that frame, or None if it is already behind us."""
        series, _, opening = epoch.partition("-")
        if series == self.series and (int(opening), frame) < (self.opening, self.frame):
            return None
        return Position(series, int(opening), frame + 1, self.sent + 1)
