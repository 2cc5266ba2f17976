"""The services' part of the `framebus` command."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from common.errors import UsageError
from common.log import LogSettings
from common.process.signals import StopSignal
from framebus.cluster.address import is_cluster
from framebus_tools.cli.flags import flags
from framebus_tools.cli.precedence import Options, was_typed
from framebus_tools.extras import require_extra
from framebus_tools.services.listening import DEFAULT_ENDPOINT, subscribed
from framebus_tools.settings import (
    BridgeSettings,
    ListenSettings,
    PublishSettings,
    RecordSettings,
    ReplaySettings,
    StatusSettings,
    TailSettings,
    TrackSettings,
    ViewSettings,
)

_endpoints = click.argument("endpoints", nargs=-1)


@click.command(params=flags(ListenSettings, TailSettings, LogSettings))
@_endpoints
def tail(**values: Any) -> None:
    """Print the detections of one node or several, and log their events and changes of state.

    \b
    framebus tail tcp://127.0.0.1:5555 --channel gate
    """
    from framebus_tools.services.tail import follow

    options, listen = _start(values)
    with subscribed(listen, ("det", "status", "event")) as subscriber:
        follow(subscriber, options.of(TailSettings).format)


@click.command(params=flags(ListenSettings, StatusSettings))
@_endpoints
def status(**values: Any) -> NoReturn:
    """Show a live table of the channels of one node or several, or of a cluster's hosts and cameras.

    \b
    framebus status tcp://127.0.0.1:5555
    framebus status --cluster nats://nats.example
    """
    from framebus_tools.services.status.command import watch

    options = Options(values)
    listen, settings = _listen_settings(options, values), options.of(StatusSettings)
    if settings.cluster and (was_typed("cluster") or not listen.from_):
        if not is_cluster(settings.cluster):
            raise UsageError("--cluster must be nats://HOST[:PORT], with commas between servers")
        listen = replace(listen, from_=(*listen.from_, settings.cluster))
    sys.exit(watch(listen, settings.once))


@click.command(params=flags(ListenSettings, ViewSettings, LogSettings))
@_endpoints
def view(**values: Any) -> None:
    """Serve a web page of the channels. For pictures, the node needs --previews.

    \b
    framebus view --from tcp://127.0.0.1:5555
    """
    from framebus_tools.services.view.server import serve

    options, listen = _start(values)
    serve(listen, options.of(ViewSettings))


@click.command(
    params=flags(PublishSettings, ListenSettings, TrackSettings, LogSettings, publish="tcp://127.0.0.1:5556")
)
@click.argument("endpoints", nargs=-1, metavar="[ENDPOINTS | PATHS]...")
def track(**values: Any) -> None:
    """Give objects ids, and count them in zones and over lines: a node's, or stored ones. Needs the extra `track`.

    \b
    framebus track --from tcp://127.0.0.1:5555 --publish tcp://127.0.0.1:5556 -c site.yaml --state counts
    framebus track results/ -c site.yaml --camera gate --state counts
    """
    require_extra("track", "scipy")
    options, listen = _start(values, stop_at_once=False)
    settings = options.of(TrackSettings)
    if paths := [text for text in values["endpoints"] if "://" not in text]:
        is_mistyped = any(re.search(r":\d+$", path) and not Path(path).exists() for path in paths)
        if is_mistyped or len(paths) < len(values["endpoints"]) or was_typed("from_"):
            raise UsageError("give either endpoints, which start like tcp://, or the paths of stored results")
        from framebus_tools.cli.recount import recount_paths

        recount_paths(paths, settings, listen.channels, options.given)
        return
    if was_typed("camera") or was_typed("output_dir"):
        raise UsageError("--camera and -o are for stored results: give their paths")
    stop = StopSignal()
    from framebus_tools.services.track import serve

    publish = options.of(PublishSettings)
    if bool(publish.allowed_keys) != bool(listen.server_key):  # our one key is for just one of the two ends
        listen = listen if listen.server_key else replace(listen, secret_key=None)
        publish = publish if publish.allowed_keys else replace(publish, secret_key=None)
    serve(listen, publish, settings.config, options.given, stop)


@click.command(params=flags(ListenSettings, BridgeSettings, LogSettings))
@_endpoints
def bridge(**values: Any) -> None:
    """Pass states, detections, events and counts on to an MQTT broker, as JSON.

    \b
    framebus bridge --from tcp://127.0.0.1:5556 --broker mqtts://broker.example --mqtt-user framebus
    framebus bridge --from tcp://127.0.0.1:5556 --broker mqtt://homeassistant.local --home-assistant
    """
    from framebus_tools.services.bridge.service import serve

    options, listen = _start(values)
    settings = options.of(BridgeSettings)
    if not settings.home_assistant and (was_typed("snapshots") or was_typed("discovery_prefix")):
        raise UsageError("--snapshots and --discovery-prefix need --home-assistant")
    serve(listen, settings)


@click.command(params=flags(ListenSettings, RecordSettings, LogSettings))
@_endpoints
def record(**values: Any) -> None:
    """Write what is published to JSON Lines files, for `framebus replay`.

    \b
    framebus record --from tcp://127.0.0.1:5555 --output-dir recording --keep-mb 1000
    """
    from framebus_tools.services.record import serve

    options, listen = _start(values)
    serve(listen, options.of(RecordSettings))


@click.command(params=flags(PublishSettings, ReplaySettings, LogSettings, publish=DEFAULT_ENDPOINT))
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def replay(paths: tuple[Path, ...], **values: Any) -> None:
    """Publish a recording again, at its own pace, so that a subscriber needs no camera.

    \b
    framebus replay recording --publish tcp://127.0.0.1:5555 --loop
    """
    from framebus_tools.services.replay import serve

    options = Options(values)
    StopSignal()
    serve(paths, options.of(PublishSettings), options.of(ReplaySettings))


def _start(values: dict[str, Any], stop_at_once: bool = True) -> tuple[Options, ListenSettings]:
    """Every service is safe against a kill, so a signal simply ends it."""
    options = Options(values)
    if stop_at_once:
        StopSignal()
    listen = _listen_settings(options, values)
    if listen.cluster:
        from framebus_tools.cluster.opening import check_listener

        check_listener(listen)
    return options, listen


def _listen_settings(options: Options, values: dict[str, Any]) -> ListenSettings:
    listen = options.of(ListenSettings)
    return replace(listen, from_=values["endpoints"] + listen.from_)


COMMANDS = [tail, status, view, track, bridge, record, replay]
