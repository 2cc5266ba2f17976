"""What commands open a cluster by. It needs the extra `cluster` only if they do."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.options import pick
from framebus.cluster.address import is_cluster
from framebus_tools.analytics.history.reading import FolderHistory, History
from framebus_tools.extras import require_extra
from framebus_tools.settings import ClusterSettings, HistorySettings, ListenSettings, NatsSettings
from infer_node.configuration import Configuration
from infer_node.settings import NodeSettings

if TYPE_CHECKING:
    from framebus.cluster.connection import Connector
    from framebus_tools.cluster.host import Host


def check_cluster(options: Mapping[str, Any]) -> None:
    """Raises for whatever would keep a host with these options from starting. It connects to nothing."""
    settings = pick(ClusterSettings, options)
    settings.check(options)
    if settings.cluster:
        _connector(settings.cluster, settings)


def check_listener(listen: ListenSettings) -> None:
    """Raises if NATS refuses its login. A subscriber would only keep trying."""
    if listen.cluster:
        connector = _connector(listen.cluster, listen)
        from framebus_tools.cluster.access import check_login

        check_login(connector)


@contextmanager
def joined(options: Mapping[str, Any], configuration: Configuration) -> Iterator["Host | None"]:
    """None without `--cluster`."""
    if not (settings := pick(ClusterSettings, options)).cluster:
        yield None
        return
    from framebus_tools.cluster.host import open_host

    history = pick(HistorySettings, options) if options.get("track") else None
    with open_host(settings, pick(NodeSettings, options), configuration, history) as host:
        yield host


def history_at(place: str, settings: NatsSettings) -> History:
    """`place` is a tracker's folder, or a cluster's address."""
    if not is_cluster(place):
        return FolderHistory(Path(place))
    connector = _connector(place, settings)
    from framebus_tools.cluster.events.history import ClusterHistory

    return ClusterHistory(connector)


def _connector(address: str, settings: NatsSettings) -> "Connector":
    """Call it before importing any module that needs the extra."""
    require_extra("cluster", "nats")
    from framebus_tools.cluster.access import connector_for

    return connector_for(address, settings)
