"""Counts stored results, as fast as they can be read."""

from collections.abc import Collection, Iterable
from pathlib import Path

from framebus import Frame
from framebus.stored import Entry, entries
from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.counting.following import Following
from framebus_tools.analytics.stored_files import reading


class Recount:
    """Use it inside `Store.recounting`, and call `finish` there too. It counts `only` those channels, or all."""

    def __init__(self, counting: Counting, only: Collection[str] = ()) -> None:
        self._counting, self._following, self._only = counting, Following(counting), only
        self._channels: dict[str, None] = {}

    @property
    def channels(self) -> list[str]:
        """The channels that have had a frame, in order of appearance."""
        return list(self._channels)

    def read(self, file: Path, source: str | None = None) -> None:
        """`source` identifies the input that the file has the results of."""
        heard: set[str] = set()
        whole: set[str] = set()  # a recorder's channels go on in its next file
        for message, received in _entries(file):
            if self._only and message.channel not in self._only:
                continue
            if isinstance(message, Frame):
                self._channels[message.channel] = None
                if message.channel not in heard and self._counting.repeats(message):  # the files are not in order
                    self._following.end(message.channel, "ended")
                heard.add(message.channel)
                if received is None:
                    whole.add(message.channel)
            self._following.take(message, source=source)
        for channel in sorted(whole):
            self._following.end(channel, "ended")

    def finish(self) -> None:
        self._following.finish("ended")


def _entries(file: Path) -> Iterable[Entry]:
    with reading():
        yield from entries(file)
