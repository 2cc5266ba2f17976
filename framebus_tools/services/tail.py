"""`framebus tail`: prints detections, and logs events and changes of state."""

import logging
from contextlib import suppress

from common.sanitize import printable
from framebus import Event, Frame, Status, Subscriber
from framebus_tools import printing
from framebus_tools.services.listening import messages_for

log = logging.getLogger(__name__)


def follow(subscriber: Subscriber, form: str) -> None:
    states: dict[str, str] = {}
    with suppress(BrokenPipeError):
        while True:
            for message in messages_for(subscriber, 1):
                if isinstance(message, Frame):
                    line = printing.as_jsonl([message.raw]) if form == "jsonl" else None
                    printing.write(line or printable(printing.as_sentence(message.raw)) + "\n")
                elif isinstance(message, Event):
                    what = " ".join(filter(None, (message.type, message.name, message.direction, message.reason)))
                    who = f"{message.label} {message.track_id}{printing.attributes_text(message.raw)}"
                    log.info("channel %s: %s: %s", message.channel, who, what)
                elif isinstance(message, Status):
                    state = ": ".join(filter(None, (message.state, message.reason)))
                    if states.get(message.channel) != state:
                        log.info("channel %s is %s", message.channel, state)
                    states[message.channel] = state
