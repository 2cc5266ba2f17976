"""`framebus status`: a table of channels."""

import logging
from contextlib import suppress

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from common.log import printable
from framebus import Subscriber
from framebus_tools.services.channel_table import WINDOW_SECONDS, ChannelTable
from framebus_tools.services.listening import messages_for

_COLOURS = {"online": "green", "starting": "yellow", "unassigned": "yellow", "ended": "dim"}
_NUMBERS = ("results/s", "age ms", "analysed", "dropped", "errors", "reconnects")


def show(subscriber: Subscriber, once: bool) -> int:
    """On a terminal, keeps the table up to date. Otherwise prints it once, and returns 1 if an endpoint is silent."""
    logging.getLogger("framebus").disabled = True  # the table already shows silent endpoints
    channel_table, console = ChannelTable(), Console(highlight=False)

    def table_after(seconds: float) -> Table:
        for message in messages_for(subscriber, seconds):
            channel_table.note(message)
        return _table(channel_table, subscriber.silent)

    if once or not console.is_terminal:
        Console(width=None if console.is_terminal else 200).print(table_after(WINDOW_SECONDS))
        return int(bool(subscriber.silent))
    with suppress(KeyboardInterrupt), Live(table_after(0), console=console, auto_refresh=False) as live:
        while True:
            live.update(table_after(1), refresh=True)
    return 0


def _table(channel_table: ChannelTable, silent: list[str]) -> Table:
    caption = Text("".join(f"{endpoint} is silent. " for endpoint in silent), "red")
    table = Table("channel", "state", box=None, caption=caption, caption_justify="left", pad_edge=False)
    for title in _NUMBERS:
        table.add_column(title, justify="right")
    table.add_column("decoder, frames, reason", overflow="fold")
    for line in channel_table.lines():
        pace = f"{line.rate:.1f}", "" if line.age is None else f"{1000 * line.age:.0f}"
        cells = [Text(line.channel), Text(line.state, _COLOURS.get(line.state, "red")), *map(Text, pace)]
        if status := line.status:
            cells += [Text(str(count)) for count in (status.analysed, status.dropped, status.errors, status.reconnects)]
            details = Text(printable(", ".join(filter(None, (status.decoder, status.frames, status.reason)))))
            cells.append(details.append(printable(f" {status.warning}".rstrip()), "bold red"))
        table.add_row(*cells)
    return table
