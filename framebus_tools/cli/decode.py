"""`framebus decode`."""

import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from common.bus.directory import Bus
from common.errors import INTERRUPTED, UsageError
from common.process.signals import StopSignal
from common.process.title import name_process, show_in_ps
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source
from decoder_node.tasks import Standby, for_decoders
from framebus.messages import check_channel
from framebus_tools.cli.precedence import Options
from framebus_tools.run.processes.standbys import keep_standing_by
from framebus_tools.settings import DecodeSettings

_GRACE_SECONDS = 2.0


def decode_channel(options: Options) -> None:
    where, stop = options.of(DecodeSettings), StopSignal()
    show_in_ps("framebus decode" + f" --count {where.count}" * (where.count > 1))
    where.check()
    if where.health_file:
        _create(Path(where.health_file))
    if where.count > 1:
        _decode_many(where, options, stop)
    from decoder_node.node import serve_alone, stand_by  # FFmpeg, which the parent of many does without

    if where.health_file:
        threading.Thread(target=_keep_touching, args=[where.health_file], name="health", daemon=True).start()
    if where.input is None or where.channel is None:
        stand_by(Bus(where.bus), options.given)
    try:
        name_process(f"framebus channel {check_channel(where.channel)}")
    except ValueError as error:
        raise UsageError(str(error)) from None
    settings = options.of(DecoderSettings)
    source = Source.given(where.input, settings)
    stop.status = 0 if source.camera or settings.loop else INTERRUPTED
    serve_alone(source, where.channel, Bus(where.bus), settings)


def _decode_many(where: DecodeSettings, options: Options, stop: StopSignal) -> NoReturn:
    task, bus = Standby(for_decoders(options.given)), Bus(where.bus)
    bus.check()
    stop.grace = _GRACE_SECONDS
    sys.exit(keep_standing_by(where.count, task, str(bus.directory), stop, partial(_touch, where.health_file)))


def _create(path: Path) -> None:
    try:
        path.touch()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _touch(path: str | None) -> None:
    if path:
        with suppress(OSError):
            Path(path).touch()


def _keep_touching(path: str) -> None:
    """A decoder that is stuck in a call exits by itself, so this need only show that it is not frozen."""
    while True:
        time.sleep(1)
        _touch(path)
