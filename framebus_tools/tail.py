"""`framebus tail`."""

import logging
from contextlib import suppress

from common.errors import UsageError
from common.log import printable
from common.signals import StopSignal
from framebus import Frame, Subscriber
from framebus_tools import printing
from framebus_tools.settings import TailSettings

log = logging.getLogger(__name__)


def follow(endpoint: str, settings: TailSettings) -> None:
    StopSignal()
    channels = [name for value in settings.channel for name in value.split(",")]
    states: dict[str, tuple[str, str]] = {}
    missed = 0
    try:
        with Subscriber(endpoint, channels or None) as subscriber, suppress(BrokenPipeError):
            log.info("listening to %s", endpoint)
            for message in subscriber.messages():
                if isinstance(message, Frame):
                    line = printing.as_jsonl([message.raw]) if settings.format == "jsonl" else None
                    printing.write(line or printable(printing.as_sentence(message.raw)) + "\n")
                    continue
                if states.get(message.channel) != (state := (message.state, message.reason)):
                    log.info("channel %s is %s", message.channel, ": ".join(filter(None, state)))
                    states[message.channel] = state
                if subscriber.missed > missed:
                    log.warning("missed %d frames", subscriber.missed - missed)
                    missed = subscriber.missed
    except ValueError as error:
        raise UsageError(str(error)) from None
