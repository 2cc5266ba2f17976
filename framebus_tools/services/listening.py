"""A service's two ends: what it listens to, and where it publishes."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import zmq

from common.errors import UsageError
from common.publisher import Publisher
from framebus import Subscriber
from framebus.messages import Message
from framebus_tools.settings import ListenSettings, PublishSettings

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"


@contextmanager
def subscribed(settings: ListenSettings, topics: Iterable[str] = ("det", "status")) -> Iterator[Subscriber]:
    """Endpoints and channels may also be separated by commas."""
    endpoints, channels = (
        [name.strip() for value in values for name in value.split(",")] for values in (settings.from_, settings.channel)
    )
    try:
        with Subscriber(
            endpoints or DEFAULT_ENDPOINT,
            channels or None,
            topics=topics,
            secret_key=settings.secret_key,
            server_key=settings.server_key,
        ) as subscriber:
            yield subscriber
    except ValueError as error:
        raise UsageError(str(error)) from None


def messages_for(subscriber: Subscriber, seconds: float) -> Iterator[Message]:
    """Ends on time, however many or few come."""
    deadline = time.monotonic() + seconds
    with suppress(TimeoutError):
        while (left := deadline - time.monotonic()) > 0:
            yield next(subscriber.messages(left))


@contextmanager
def publishing(settings: PublishSettings) -> Iterator[Publisher]:
    with (
        zmq.Context() as context,
        Publisher(context, settings.publish, settings.secret_key, settings.allowed_keys) as out,
    ):
        yield out
