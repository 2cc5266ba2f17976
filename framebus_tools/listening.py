"""The `Subscriber` of a command."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from common.errors import UsageError
from framebus import Subscriber
from framebus_tools.settings import ListenSettings


@contextmanager
def subscribed(endpoints: Sequence[str], settings: ListenSettings) -> Iterator[Subscriber]:
    """Endpoints and channels may also be separated by commas."""
    endpoints, channels = (
        [name for value in values for name in value.split(",")] for values in (endpoints, settings.channel)
    )
    keys = {"secret_key": settings.secret_key, "server_key": settings.server_key}
    try:
        with Subscriber(endpoints, channels or None, newest_only=False, **keys) as subscriber:
            yield subscriber
    except ValueError as error:
        raise UsageError(str(error)) from None
