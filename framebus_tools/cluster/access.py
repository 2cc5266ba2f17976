"""From a command's options to NATS."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from typing import Any, TypeVar

from nats.aio.client import Client

from common.errors import FramebusError, UsageError
from framebus.cluster.address import ALIVE_SUBJECT, Cluster, subject
from framebus.cluster.connection import FAILURES, Connector, Refused, Unreachable
from framebus_tools.cluster.jetstream import why
from framebus_tools.settings import NatsSettings

_TRIES, _PAUSE_SECONDS = 12, 1.0

T = TypeVar("T")


def connector_for(address: str, settings: NatsSettings) -> Connector:
    try:
        return Connector(Cluster.parse(address, settings.login))
    except ValueError as error:
        raise UsageError(str(error)) from None


def check_login(connector: Connector) -> None:
    """A login that is refused is an error, and a server that is away is not."""
    try:
        asyncio.run(connector.run(lambda client: client.flush()))
    except Refused as error:
        raise UsageError(str(error)) from None
    except FAILURES:
        pass


def ask(connector: Connector, question: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
    """Over a connection of its own. It outlasts an election, and JetStream's choice of a server that is down."""
    tries = 1
    while True:
        try:
            answer = asyncio.run(connector.run(question, is_patient=True))
        except Refused as error:
            raise UsageError(str(error)) from None
        except FAILURES as error:
            _check_permitted(connector)
            if tries == _TRIES or (tries == 1 and isinstance(error, Unreachable)):
                raise FramebusError(why(error)) from None
        else:
            _check_permitted(connector)
            return answer
        tries += 1
        time.sleep(_PAUSE_SECONDS)


def check_reading(connector: Connector, kinds: Collection[str], channels: Collection[str]) -> None:
    """Raises unless a subscriber would get those messages. It would only log the reason, and keep trying."""

    async def subscribe(client: Client) -> None:
        for name in (ALIVE_SUBJECT, *(subject(kind, each) for kind in kinds for each in channels or ["*"])):
            await client.subscribe(name)
        for _ in range(2):  # nats-py's first ping may overtake the subscriptions
            await client.flush()

    ask(connector, subscribe)


def _check_permitted(connector: Connector) -> None:
    if connector.denial:
        raise UsageError(connector.denial) from None
