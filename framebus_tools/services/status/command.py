"""`framebus status`: a table of channels, and each node's bottleneck and room."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from common.sanitize import printable
from framebus import Status, Subscriber
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.services.status.channel_table import WINDOW_SECONDS, ChannelTable, Row
from framebus_tools.services.status.load_summary import summarise
from framebus_tools.settings import ListenSettings

if TYPE_CHECKING:
    from framebus_tools.cluster.leasing.monitor import HostMonitor

_TOPICS = ("det", "status")
_HOSTS_SECONDS = 10.0  # JetStream may first pick a server that is down
_COLOURS = {"online": "green", "starting": "yellow", "unassigned": "yellow", "ended": "dim"}
_NUMBERS = ("results/s", "age ms", "analysed", "dropped", "errors", "reconnects")
_STEPS = ("decode", "wait", "infer", "publish")
_WIDE = 130  # columns: below this, the timings get a table of their own


def watch(listen: ListenSettings, once: bool) -> int:
    """On a terminal, keeps the table up to date. Otherwise prints it once, and returns 1 if an endpoint is silent."""
    for name in ("framebus", "framebus.permissions"):
        logging.getLogger(name).disabled = True  # the table already shows silent endpoints and missing permissions
    with subscribed(listen, _TOPICS) as subscriber, _monitor_for(listen) as monitor:
        return show(subscriber, once, monitor)


@contextmanager
def _monitor_for(listen: ListenSettings) -> Iterator["HostMonitor | None"]:
    if not listen.cluster:
        yield None
        return
    from framebus_tools.cluster.access import check_reading, connector_for
    from framebus_tools.cluster.leasing.monitor import HostMonitor

    check_reading(connector := connector_for(listen.cluster, listen), _TOPICS, listen.channels)
    with closing(HostMonitor(connector)) as monitor:
        yield monitor


def show(subscriber: Subscriber, once: bool, monitor: "HostMonitor | None" = None) -> int:
    channel_table, console = ChannelTable(), Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    updates = console.is_terminal and not once

    def table_after(seconds: float) -> Group:
        for message in messages_for(subscriber, seconds):
            channel_table.note(message)
        rows = channel_table.rows()
        wide = console.width >= _WIDE
        tables: list[Table | Group] = [
            _table(rows, subscriber.silent, wide),
            *([] if wide else [_timings_table(rows)]),
        ]
        if monitor:
            from framebus_tools.services.status.host_table import host_table

            tables.insert(0, host_table(monitor.hosts(), monitor.failure))
        heard = [row.status for row in rows if row.status and row.is_heard]
        summary = [Text(printable(text)) for text in (() if monitor else summarise(heard))]
        rejections = dict.fromkeys(status.rejected_edit for status in heard if status.rejected_edit)
        summary += [Text(printable(f"An edit was rejected: {reason}"), "bold red") for reason in rejections]
        return Group(*summary, *tables) if updates else Group(*tables, *summary)  # a terminal cuts a long table's end

    if not updates:
        table = table_after(WINDOW_SECONDS)
        deadline = time.monotonic() + _HOSTS_SECONDS
        while monitor and not (monitor.has_host or subscriber.silent) and time.monotonic() < deadline:
            table = table_after(1)
        console.print(table)
        return int(bool(subscriber.silent or (monitor and not monitor.has_host)))
    with suppress(KeyboardInterrupt), Live(table_after(0), console=console, auto_refresh=False) as live:
        while True:
            live.update(table_after(1), refresh=True)
    return 0


def _table(rows: list[Row], silent: list[str], with_timings: bool) -> Table:
    caption = Text("".join(f"{endpoint} is silent. " for endpoint in silent), "red")
    table = Table("channel", "state", box=None, caption=caption, caption_justify="left", pad_edge=False)
    for title in _NUMBERS:
        table.add_column(title, justify="right")
    if with_timings:
        table.add_column(f"{'/'.join(_STEPS)} ms", justify="right", no_wrap=True)
    table.add_column("decoder, frames, reason", overflow="fold")
    for row in rows:
        pace = f"{row.rate:.1f}", "" if row.latency is None else f"{1000 * row.latency:.0f}"
        state = Text(f"{row.state}, dozing" if row.dozing else row.state, _COLOURS.get(row.state, "red"))
        cells = [Text(row.channel), state, *map(Text, ("", "") if row.dozing else pace)]
        if status := row.status:
            cells += [Text(str(count)) for count in (status.analysed, status.dropped, status.errors, status.reconnects)]
            if with_timings:
                cells.append(Text("/".join(_timings(status)) if status.timings else ""))
            unanswered = f"{status.unanswered} crops unanswered" if status.unanswered else ""
            notes = status.decoder, status.frames, status.reason, unanswered
            details = Text(printable(", ".join(filter(None, notes))))
            cells.append(details.append(printable(f" {status.warning}".rstrip()), "bold red"))
        table.add_row(*cells)
    return table


def _timings_table(rows: list[Row]) -> Table:
    table = Table("channel", box=None, pad_edge=False)
    for step in _STEPS:
        table.add_column(f"{step} ms", justify="right")
    for row in rows:
        if row.status and row.status.timings:
            table.add_row(Text(row.channel), *_timings(row.status))
    return table


def _timings(status: Status) -> list[str]:
    return [f"{status.timings[step]:.1f}" if step in status.timings else "-" for step in _STEPS]
