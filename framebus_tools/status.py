"""`framebus status`: a table of channels."""

import logging
import statistics
import time
from collections import defaultdict, deque
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from common.log import printable
from framebus import Frame, Status, Subscriber

_WINDOW_SECONDS = 3.5  # for rates and ages, and long enough for silence to show
_FORGET_SECONDS = 60.0
_COLOURS = {"online": "green", "starting": "yellow", "unassigned": "yellow", "ended": "dim"}
_NUMBERS = ("results/s", "age ms", "analysed", "dropped", "errors", "reconnects")


class Board:
    def __init__(self, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._statuses: dict[str, tuple[float, Status]] = {}
        self._frames: dict[str, deque[tuple[float, float]]] = defaultdict(deque)  # when each came, and how old it was

    def listen(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (now := time.monotonic()) < deadline:
            with suppress(TimeoutError):
                message = next(self._subscriber.messages(deadline - now))
                if isinstance(message, Frame):
                    self._frames[message.channel].append((time.monotonic(), time.time() - message.time))
                else:
                    self._statuses[message.channel] = time.monotonic(), message

    def table(self) -> Table:
        silent = "".join(f"{endpoint} is silent. " for endpoint in self._subscriber.silent)
        table = Table("channel", "state", box=None, caption=Text(silent, "red"), caption_justify="left", pad_edge=False)
        for title in _NUMBERS:
            table.add_column(title, justify="right")
        table.add_column("decoder, frames, reason", overflow="fold")
        now = time.monotonic()
        self._statuses = {name: entry for name, entry in self._statuses.items() if now - entry[0] < _FORGET_SECONDS}
        for name, (heard, status) in sorted(
            self._statuses.items(), key=lambda item: (item[0].isdigit() and len(item[0]), item[0])
        ):
            state = status.state if now - heard < _WINDOW_SECONDS else "silent"
            counters = status.analysed, status.dropped, status.errors, status.reconnects
            words = printable(", ".join(filter(None, (status.decoder, status.frames, status.reason))))
            table.add_row(
                Text(name),
                Text(state, _COLOURS.get(state, "red")),
                *self._pace(name, now),
                *map(str, counters),
                Text(words),
            )
        return table

    def _pace(self, channel: str, now: float) -> tuple[str, str]:
        frames = self._frames[channel]
        while frames and frames[0][0] < now - _WINDOW_SECONDS:
            frames.popleft()
        if not frames:
            return "0.0", ""
        return f"{len(frames) / _WINDOW_SECONDS:.1f}", f"{1000 * statistics.median(age for _, age in frames):.0f}"


def show(subscriber: Subscriber, once: bool) -> int:
    """Live on a terminal. Otherwise once, and then the exit status is 1 if an endpoint is silent."""
    logging.getLogger("framebus").disabled = True  # the table says it
    board, console = Board(subscriber), Console(highlight=False)
    if once or not console.is_terminal:
        board.listen(_WINDOW_SECONDS)
        Console(width=None if console.is_terminal else 200).print(board.table())
        return int(bool(subscriber.silent))
    with suppress(KeyboardInterrupt), Live(board.table(), console=console, auto_refresh=False) as live:
        while True:
            board.listen(1)
            live.update(board.table(), refresh=True)
    return 0
