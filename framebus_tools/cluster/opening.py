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
    from framebus_tools.cluster.host import Host


def check_cluster(options: Mapping[str, Any]) -> None:
    """Raises for whatever would keep a host with these options from starting. It connects to nothing."""
    settings = pick(ClusterSettings, options)
    settings.check(options)
    if settings.cluster:
        require_extra("cluster", "nats")
        from framebus_tools.cluster.access import connector_for

        connector_for(settings.cluster, settings)


def check_listener(listen: ListenSettings) -> None:
    """Raises if NATS refuses its login. A subscriber would only keep trying."""
    if listen.cluster:
        require_extra("cluster", "nats")
        from framebus_tools.cluster.access import check_login, connector_for

        check_login(connector_for(listen.cluster, listen))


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
    require_extra("cluster", "nats")
    from framebus_tools.cluster.access import connector_for
    from framebus_tools.cluster.events.history import ClusterHistory

    return ClusterHistory(connector_for(place, settings))
