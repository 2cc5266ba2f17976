"""`framebus status`: a table of channels, and each node's bottleneck and room."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from common.log import printable
from framebus import Status, Subscriber
from framebus_tools.services.channel_table import WINDOW_SECONDS, ChannelTable, Line
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.services.load_summary import summarise
from framebus_tools.settings import ListenSettings

_COLOURS = {"online": "green", "starting": "yellow", "unassigned": "yellow", "ended": "dim"}
_NUMBERS = ("results/s", "age ms", "analysed", "dropped", "errors", "reconnects")
_STEPS = ("decode", "wait", "infer", "publish")
_WIDE = 130  # columns: below this, the timings get a table of their own


def show(listen: ListenSettings, once: bool) -> int:
    """On a terminal, keeps the table up to date. Otherwise prints it once, and returns 1 if an endpoint is silent."""
    logging.getLogger("framebus").disabled = True  # the table already shows silent endpoints
    with subscribed(listen) as subscriber, _hosts_of(listen) as hosts:
        return _show(subscriber, hosts, once)


@contextmanager
def _hosts_of(listen: ListenSettings) -> Iterator[Callable[[], Group] | None]:
    if not listen.cluster:
        yield None
        return
    from framebus_tools.cluster.access import ask, connector_for
    from framebus_tools.cluster.leasing.census import Census
    from framebus_tools.services.host_table import host_table

    ask(connector := connector_for(listen.cluster, listen), lambda client: client.flush())
    with closing(Census(connector)) as census:
        yield lambda: host_table(census.hosts())


def _show(subscriber: Subscriber, hosts: Callable[[], Group] | None, once: bool) -> int:
    channel_table, console = ChannelTable(), Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    updates = console.is_terminal and not once

    def table_after(seconds: float) -> Group:
        for message in messages_for(subscriber, seconds):
            channel_table.note(message)
        lines = channel_table.lines()
        wide = console.width >= _WIDE
        tables: list[Table | Group] = [
            _table(lines, subscriber.silent, wide),
            *([] if wide else [_timings_table(lines)]),
        ]
        if hosts:
            tables.insert(0, hosts())
        heard = [line.status for line in lines if line.status and line.is_heard]
        summary = [Text(printable(text)) for text in (() if hosts else summarise(heard))]
        rejections = dict.fromkeys(status.rejected_edit for status in heard if status.rejected_edit)
        summary += [Text(printable(f"An edit was rejected: {reason}"), "bold red") for reason in rejections]
        return Group(*summary, *tables) if updates else Group(*tables, *summary)  # a terminal cuts a long table's end

    if not updates:
        console.print(table_after(WINDOW_SECONDS))
        return int(bool(subscriber.silent))
    with suppress(KeyboardInterrupt), Live(table_after(0), console=console, auto_refresh=False) as live:
        while True:
            live.update(table_after(1), refresh=True)
    return 0


def _table(lines: list[Line], silent: list[str], with_timings: bool) -> Table:
    caption = Text("".join(f"{endpoint} is silent. " for endpoint in silent), "red")
    table = Table("channel", "state", box=None, caption=caption, caption_justify="left", pad_edge=False)
    for title in _NUMBERS:
        table.add_column(title, justify="right")
    if with_timings:
        table.add_column(f"{'/'.join(_STEPS)} ms", justify="right", no_wrap=True)
    table.add_column("decoder, frames, reason", overflow="fold")
    for line in lines:
        pace = f"{line.rate:.1f}", "" if line.latency is None else f"{1000 * line.latency:.0f}"
        state = Text(f"{line.state}, dozing" if line.dozing else line.state, _COLOURS.get(line.state, "red"))
        cells = [Text(line.channel), state, *map(Text, ("", "") if line.dozing else pace)]
        if status := line.status:
            cells += [Text(str(count)) for count in (status.analysed, status.dropped, status.errors, status.reconnects)]
            if with_timings:
                cells.append(Text("/".join(_timings(status)) if status.timings else ""))
            unanswered = f"{status.unanswered} crops unanswered" if status.unanswered else ""
            notes = status.decoder, status.frames, status.reason, unanswered
            details = Text(printable(", ".join(filter(None, notes))))
            cells.append(details.append(printable(f" {status.warning}".rstrip()), "bold red"))
        table.add_row(*cells)
    return table


def _timings_table(lines: list[Line]) -> Table:
    table = Table("channel", box=None, pad_edge=False)
    for step in _STEPS:
        table.add_column(f"{step} ms", justify="right")
    for line in lines:
        if line.status and line.status.timings:
            table.add_row(Text(line.channel), *_timings(line.status))
    return table


def _timings(status: Status) -> list[str]:
    return [f"{status.timings[step]:.1f}" if step in status.timings else "-" for step in _STEPS]
