"""Counts stored results, as fast as they can be read."""

from collections.abc import Collection, Iterable
from pathlib import Path

from common.errors import UsageError
from framebus import Frame
from framebus.stored import Entry, entries
from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.counting.following import Following


class Recount:
    """Use it inside `Store.recounting`, and call `finish` there too. It counts `only` those channels, or all.

    Attributes:
        frames: How many frames each channel has had.
    """

    def __init__(self, counting: Counting, only: Collection[str] = ()) -> None:
        self._following, self._only = Following(counting), only
        self.frames: dict[str, int] = {}

    def read(self, file: Path, source: str | None = None) -> None:
        """`source` identifies the input that the file has the results of."""
        whole: set[str] = set()  # a recorder's channels go on in its next file
        for message, received in _entries(file):
            if self._only and message.channel not in self._only:
                continue
            if isinstance(message, Frame):
                self.frames[message.channel] = self.frames.get(message.channel, 0) + 1
                if received is None:
                    whole.add(message.channel)
            self._following.take(message, source=source)
        for channel in sorted(whole):
            self._following.end(channel, "ended")

    def finish(self) -> None:
        self._following.finish("ended")


def _entries(file: Path) -> Iterable[Entry]:
    try:
        yield from entries(file)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None
