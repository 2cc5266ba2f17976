"""Opens a service's subscriber from its settings, and reads from it."""

import logging
import time
from collections.abc import Iterable, Iterator

from common.errors import UsageError
from framebus import Subscriber
from framebus.checks import checked_message
from framebus.messages import Message, kind_of
from framebus_tools.settings import ListenSettings

log = logging.getLogger("framebus")

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"


def subscribed(
    settings: ListenSettings, topics: Iterable[str] = ("det", "status"), receive_buffer: int | None = None
) -> Subscriber:
    try:
        return Subscriber(
            settings.endpoints or DEFAULT_ENDPOINT,
            settings.channels or None,
            topics=topics,
            secret_key=settings.secret_key,
            server_key=settings.server_key,
            receive_buffer=receive_buffer,
            nats=settings.login,
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


def messages_for(subscriber: Subscriber, seconds: float) -> Iterator[Message]:
    """Yields messages for `seconds`. Then logs any missed frames and the last malformed message."""
    deadline, missed, malformed = time.monotonic() + seconds, subscriber.missed, None
    while (left := deadline - time.monotonic()) > 0:
        try:
            message = next(subscriber.messages(left))
        except TimeoutError:
            break
        except ValueError as error:
            malformed = error
        else:
            yield message
    if malformed:
        log.warning("%s", malformed)
    if subscriber.missed > missed:
        log.warning("missed %d frames", subscriber.missed - missed)


def checked(message: Message) -> Message:
    """Raises ValueError for a wrong value, such as a box of NaN. `Subscriber` itself checks no values."""
    return checked_message(kind_of(message), dict(message.raw))
