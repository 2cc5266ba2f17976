"""The hosts of a cluster, as `framebus status` shows them."""

from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from common.sanitize import listed, printable
from framebus_tools.cluster.leasing.monitor import HostLine
from framebus_tools.cluster.records import Beat

_COLOURS = {"ready": "green", "starting": "yellow", "leaving": "yellow"}


def host_table(hosts: Sequence[HostLine], failure: str) -> Group:
    table = Table("host", "state", box=None, pad_edge=False)
    for title in ("cameras", "capacity", "headroom"):
        table.add_column(title, justify="right")
    table.add_column("bottleneck")
    table.add_column("site.yaml")
    table.add_column("its cameras", overflow="fold")
    for beat, cameras in hosts:
        figures = str(len(cameras)), str(beat.capacity or "-"), _headroom(beat, len(cameras))
        details = beat.bottleneck if beat.is_alive else "", beat.site, " ".join(cameras)
        state = Text(beat.state, _COLOURS.get(beat.state, "red"))
        table.add_row(Text(printable(beat.name)), state, *(Text(printable(each)) for each in (*figures, *details)))
    living = [beat for beat, _ in hosts if beat.is_alive]
    warnings = [f"The clock of {beat.name} is {beat.skew:+g} s off NATS's." for beat in living if beat.skew]
    if len({beat.site for beat in living}) > 1:
        warnings.append("The hosts' site.yaml differ.")
    if len({beat.tracks for beat in living}) > 1:
        warnings.append(f"These hosts lack --track: {listed([beat.name for beat in living if not beat.tracks])}.")
    if not living:
        warnings.append(f"The hosts cannot be listed: {failure}." if failure else "No host is running.")
    return Group(table, *(Text(printable(each), "bold red") for each in warnings), Text())


def _headroom(beat: Beat, cameras: int) -> str:
    """How many more cameras it could take: by its node's estimate, its capacity and its decoders."""
    bounds = [most - cameras for most in (beat.capacity, beat.limit) if most is not None]
    bounds += [] if beat.more is None else [beat.more]
    return str(max(0, min(bounds))) if bounds and beat.state == "ready" else "-"
