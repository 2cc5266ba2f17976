"""`framebus decode`."""

import threading
import time
from contextlib import suppress
from pathlib import Path

from common.bus.directory import Bus
from common.errors import INTERRUPTED, UsageError
from common.log import start_logging
from common.process.signals import StopSignal
from decoder_node.node import serve_alone, stand_by
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source
from framebus.messages import check_channel
from framebus_tools.cli.precedence import Options
from framebus_tools.settings import DecodeSettings


def decode_channel(options: Options) -> None:
    where, stop = options.of(DecodeSettings), StopSignal()
    if (where.input is None) != (where.channel is None):
        raise UsageError("give both -i and --channel, or neither to take a configured camera")
    if where.health_file:
        _keep_touching(Path(where.health_file))
    if where.input is None or where.channel is None:
        stand_by(Bus(where.bus), options.given)
    try:
        start_logging(f"framebus channel {check_channel(where.channel)}")
    except ValueError as error:
        raise UsageError(str(error)) from None
    settings = options.of(DecoderSettings)
    source = Source.given(where.input, settings)
    stop.status = 0 if source.camera or settings.loop else INTERRUPTED
    serve_alone(source, where.channel, Bus(where.bus), settings)


def _keep_touching(path: Path) -> None:
    """A decoder that is stuck in a call exits by itself, so this need only show that it is not frozen."""

    def touch() -> None:
        while True:
            time.sleep(1)
            with suppress(OSError):
                path.touch()

    try:
        path.touch()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    threading.Thread(target=touch, name="health", daemon=True).start()
