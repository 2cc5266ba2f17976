"""`framebus tail`: prints detections, and logs events and changes of state."""

import logging
from contextlib import suppress

from common.sanitize import printable
from framebus import Event, Frame, Status, Subscriber
from framebus_tools import printing
from framebus_tools.services.listening import all_messages

log = logging.getLogger(__name__)


def follow(subscriber: Subscriber, form: str) -> None:
    states: dict[str, tuple[str, str]] = {}
    with suppress(BrokenPipeError):
        for message in all_messages(subscriber):
            if isinstance(message, Frame):
                line = printing.as_jsonl([message.raw]) if form == "jsonl" else None
                printing.write(line or printable(printing.as_sentence(message.raw)) + "\n")
                continue
            if isinstance(message, Event):
                what = " ".join(filter(None, (message.type, message.name, message.direction, message.reason)))
                who = f"{message.label} {message.track_id}{printing.attributes_text(message.raw)}"
                log.info("channel %s: %s: %s", message.channel, who, what)
            if isinstance(message, Status) and states.get(message.channel) != (
                state := (message.state, message.reason)
            ):
                log.info("channel %s is %s", message.channel, ": ".join(filter(None, state)))
                states[message.channel] = state
