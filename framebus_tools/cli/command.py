"""The `framebus` command. Each subcommand imports what it needs only when it runs."""

import logging
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from common.errors import INTERRUPTED, FramebusError, UsageError
from common.log import LogSettings, start_logging
from common.options import flag_of, option_names
from common.process.title import show_in_ps
from decoder_node.settings import DecoderSettings
from framebus_tools.cli.export import export
from framebus_tools.cli.flags import flags, without_values
from framebus_tools.cli.precedence import Options
from framebus_tools.cli.services import COMMANDS
from framebus_tools.extras import require_extra
from framebus_tools.services.listening import DEFAULT_ENDPOINT
from framebus_tools.settings import (
    CheckSettings,
    ClusterSettings,
    DecodeSettings,
    HistorySettings,
    NatsSettings,
    QuantizeSettings,
    ReportSettings,
    RunSettings,
    SiteSettings,
    TrackerSettings,
    TuneSettings,
)
from infer_node import skip_model_converter
from infer_node.settings import ModelSettings, NodeSettings

if TYPE_CHECKING:
    from framebus_tools.site.watching import SiteWatcher

_DEVICE_OPTIONS = ("device", "threads", "precision")
_SITE_RUN_OPTIONS = ("jobs", "format", "output_dir", "resume", "track", "view", "view_http", "token")
_TRACK_SETTINGS = TrackerSettings, HistorySettings
_FOOTAGE_OPTIONS = ("device", "max_frames", "crop", "user", "password", "password_file")


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="framebus")
def framebus() -> None:
    """Many cameras in, one stream of detections out.

    Every option can also be set as FRAMEBUS_<NAME> in the environment.
    """


@framebus.command(
    params=flags(
        SiteSettings, RunSettings, NodeSettings, DecoderSettings, *_TRACK_SETTINGS, ClusterSettings, LogSettings
    )
)
def run(**values: Any) -> NoReturn:
    """Run a node and one decoder for each source. The channels are 0, 1, …, or the cameras' names.

    \b
    framebus run -i gate.mp4,yard.mp4 -m vehicle-detection-0200
    framebus run -c site.yaml --track --state counts --view
    framebus run -c site.yaml --track --cluster nats://nats.example
    """
    from framebus_tools.run.command import run_sources

    options = Options(values)
    secrets = values["password"], values["token"], values["ffmpeg_option"]
    if any(secrets) or any("://" in source for source in values["input"]):
        show_in_ps("framebus run")
    watcher = _watch_site(options)
    if options.values["track"]:
        require_extra("track", "scipy")
    elif unused := [name for name in option_names(*_TRACK_SETTINGS) if name in options.given]:
        logging.warning("%s has no effect without --track", flag_of(unused[0]))
    if "view_http" in options.given and not options.values["view"]:
        logging.warning("--view-http has no effect without --view")
    sys.exit(run_sources(options.values, options.given, watcher))


@framebus.command(params=flags(SiteSettings, NodeSettings, ClusterSettings, LogSettings, publish=DEFAULT_ENDPOINT))
def infer(**values: Any) -> NoReturn:
    """Run the inference node alone, for decoders to join.

    \b
    framebus infer -c site.yaml --bus /run/framebus
    """
    options = Options(values, "framebus node")
    watcher = _watch_site(options)
    settings = options.of(NodeSettings)
    from framebus_tools.cluster.opening import check_cluster, joined
    from infer_node.configuration import Configuration
    from infer_node.node import serve

    of_node = {name: options.values[name] for name in values}  # a site may also have keys that are only for `run`
    check_cluster(of_node)
    configuration = watcher.first if watcher else Configuration.without_site(settings)
    with joined(of_node, configuration) as host:
        if host:  # hosts that share a machine would all want the default port
            settings = replace(
                settings, in_cluster=True, publish=settings.publish if options.is_set("publish") else None
            )
        serve(settings, configuration, watcher.edits() if watcher else (), host=host)
    os._exit(0)  # Python's own shutdown would pull the interpreter from under the node's threads


@framebus.command(
    params=flags(SiteSettings, CheckSettings)
    + flags(RunSettings, only=_SITE_RUN_OPTIONS)
    + flags(NodeSettings, DecoderSettings, *_TRACK_SETTINGS, ClusterSettings, LogSettings)
)
def check(**values: Any) -> NoReturn:
    """List every fault of a site.yaml, its models and its password files. It takes the options of `run -c`.

    \b
    framebus check -c site.yaml --connect
    """
    options = Options(values)
    if not (site := options.read_site()):
        raise UsageError("--config is missing")
    from framebus_tools.doctor.site_check import SiteCheck

    sys.exit(SiteCheck(site, options.values, options.given).report(options.of(CheckSettings).connect))


@framebus.command(params=flags(DecodeSettings, DecoderSettings, LogSettings))
def decode(**values: Any) -> None:
    """Decode a source, or configured cameras, for the node on the bus, which may start before or after.

    \b
    framebus decode -i rtsp://gate.example/stream --channel gate --bus /run/framebus
    framebus decode --bus /run/framebus --count 16
    """
    from framebus_tools.cli.decode import decode_channel

    decode_channel(Options(values, "framebus decoder"))


@framebus.command(params=flags(ReportSettings, NatsSettings))
@click.argument("state", metavar="DIR|ADDRESS")
def report(state: str, **values: Any) -> None:
    """Print the counts in a tracker's --state folder, or in a cluster: the totals, or by hour or day.

    \b
    framebus report state --by hour --since yesterday --until today --chart yesterday.svg
    framebus report nats://nats.example --by day
    """
    from framebus_tools.analytics.report.command import print_report
    from framebus_tools.cluster.opening import history_at

    options = Options(values)
    print_report(history_at(state, options.of(NatsSettings)), options.of(ReportSettings))


@framebus.command()
@click.argument("name", type=click.Path(path_type=Path))
def keygen(name: Path) -> None:
    """Make a key pair for a node or a subscriber: NAME.key to share, and NAME.key_secret to keep.

    \b
    framebus keygen keys/node
    """
    from framebus_tools.cli.keygen import generate

    generate(name)


@framebus.command(params=flags(NodeSettings, model="detr-resnet-50", threshold=0.95))
@click.argument("picture", default="demo.jpg", type=click.Path(dir_okay=False, path_type=Path))
def demo(picture: Path, **values: Any) -> NoReturn:
    """Count in four channels of street footage, and save an annotated PICTURE. Needs the extra `demo`.

    \b
    framebus demo demo.jpg
    """
    require_extra("demo", "skvideo")
    require_extra("demo", "scipy")
    from framebus_tools.cli.demo import show

    sys.exit(show(Options(values).of(NodeSettings), picture))


@framebus.command(params=flags(ModelSettings))
@click.argument("name", required=False, metavar="[MODEL]")
def models(name: str | None, **values: Any) -> None:
    """List the catalogue, or show what framebus makes of a MODEL.

    \b
    framebus models yolo11n.onnx
    """
    from framebus_tools.modelling.models import describe, list_catalogue

    if model := name or values["model"]:
        describe(Options(values | {"model": model}).of(ModelSettings))
    else:
        list_catalogue()


@framebus.command(params=flags(ModelSettings, TuneSettings) + flags(NodeSettings, only=_DEVICE_OPTIONS))
def tune(**values: Any) -> NoReturn:
    """Measure batch sizes, streams and requests on your model and device, and print the best.

    \b
    framebus tune -m yolox-nano --device GPU --latency-ms 100
    """
    from framebus_tools.modelling.tune import tune

    options = Options(values)
    sys.exit(tune(options.of(NodeSettings), options.of(TuneSettings)))


@framebus.command(
    params=flags(ModelSettings, QuantizeSettings) + flags(NodeSettings, DecoderSettings, only=_FOOTAGE_OPTIONS)
)
def quantize(**values: Any) -> None:
    """Make an INT8 model, calibrated on your own footage. Needs the extra `quantize`.

    \b
    framebus quantize -m yolox-nano -i recordings/ -o yolox-int8.xml
    """
    require_extra("quantize", "nncf")
    from framebus_tools.modelling.quantize import quantize

    options = Options(values)
    quantize(options.of(ModelSettings), options.of(DecoderSettings), options.of(QuantizeSettings), values["device"])


@framebus.command()
def doctor() -> NoReturn:
    """Check devices, drivers, permissions and codecs, and say how to fix what is wrong.

    \b
    framebus doctor
    """
    from framebus_tools.doctor.report import print_report

    sys.exit(print_report())


framebus.add_command(export)


def _watch_site(options: Options) -> "SiteWatcher | None":
    if not (site := options.read_site()):
        return None
    from framebus_tools.site.watching import SiteWatcher

    return SiteWatcher(site, options.given)


def main() -> None:
    start_logging("framebus")
    skip_model_converter()
    try:
        sys.exit(framebus(standalone_mode=False))
    except click.ClickException as error:
        sys.stderr.write(without_values(error))
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except FramebusError as error:
        logging.error("%s", error)
        sys.exit(error.exit_status)
