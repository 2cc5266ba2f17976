"""The `framebus` command. Each subcommand imports what it needs only when it runs."""

import io
import logging
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from common.errors import INTERRUPTED, FramebusError, UsageError
from common.log import start_logging
from common.signals import StopSignal
from decoder_node.settings import DecoderSettings
from framebus.messages import check_channel
from framebus_tools.flags import fill, flags
from framebus_tools.settings import DecodeSettings, RunSettings, TailSettings
from infer_node.settings import NodeSettings

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="framebus")
def framebus() -> None:
    """Many cameras in, one stream of detections out.

    Every option can also be set as FRAMEBUS_<NAME> in the environment.
    """


@framebus.command(params=flags(RunSettings, NodeSettings, DecoderSettings))
def run(**values: Any) -> NoReturn:
    """Run a node and one decoder for each source. The channels are 0, 1, …

    \b
    framebus run -i gate.mp4,yard.mp4 -m vehicle-detection-0200
    """
    from framebus_tools.run.command import run_sources

    sys.exit(run_sources(fill(RunSettings, values), fill(NodeSettings, values), fill(DecoderSettings, values)))


@framebus.command(params=flags(NodeSettings, publish=DEFAULT_ENDPOINT))
def infer(**values: Any) -> None:
    """Run the inference node alone, for decoders to join.

    \b
    framebus infer -m vehicle-detection-0200 --bus /run/framebus
    """
    from infer_node.node import serve

    start_logging("framebus node")
    serve(fill(NodeSettings, values))


@framebus.command(params=flags(DecodeSettings, DecoderSettings))
def decode(**values: Any) -> None:
    """Decode one source for the node on the bus, which may start before or after.

    \b
    framebus decode -i rtsp://gate.example/stream --channel gate --bus /run/framebus
    """
    from decoder_node.bookmark import Bookmark
    from decoder_node.node import serve
    from decoder_node.source import Source

    where, settings = fill(DecodeSettings, values), fill(DecoderSettings, values)
    try:
        start_logging(f"framebus channel {check_channel(where.channel)}")
    except ValueError as error:
        raise UsageError(str(error)) from None
    source = Source.parse(where.input, settings.user, settings.secret)
    StopSignal(0 if source.camera or settings.loop else INTERRUPTED)
    serve(source, where.channel, where.bus, settings, Bookmark())


@framebus.command(params=flags(TailSettings))
@click.argument("endpoint", default=DEFAULT_ENDPOINT, envvar="FRAMEBUS_ENDPOINT")
def tail(endpoint: str, **values: Any) -> None:
    """Print a node's detections, and log its channels' changes of state.

    \b
    framebus tail tcp://127.0.0.1:5555 --channel gate
    """
    from framebus_tools.tail import follow

    follow(endpoint, fill(TailSettings, values))


@framebus.command(params=flags(NodeSettings, model="detr-resnet-50", threshold=0.95))
@click.argument("picture", default="demo.jpg", type=click.Path(dir_okay=False, path_type=Path))
def demo(picture: Path, **values: Any) -> NoReturn:
    """Analyse four channels of street footage, and save an annotated PICTURE. Needs the extra `demo`.

    \b
    framebus demo demo.jpg
    """
    from framebus_tools.demo import show

    sys.exit(show(fill(NodeSettings, values), picture))


@framebus.command()
def doctor() -> NoReturn:
    """Check devices, drivers, permissions and codecs, and say how to fix what is wrong.

    \b
    framebus doctor
    """
    from framebus_tools.doctor.report import examine

    sys.exit(examine())


def main() -> None:
    start_logging("framebus")
    try:
        sys.exit(framebus(standalone_mode=False))
    except click.ClickException as error:
        error.show(text := io.StringIO())
        sys.stderr.write(re.sub(r"\S*://\S*", "<an address>", text.getvalue()))  # it may hold a password
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except FramebusError as error:
        logging.error("%s", error)
        sys.exit(error.exit_status)
