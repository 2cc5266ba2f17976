"""From a command's options to NATS."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from nats.aio.client import Client

from common.errors import FramebusError, UsageError
from framebus.cluster.address import Cluster
from framebus.cluster.connection import FAILURES, Connector, Refused
from framebus_tools.cluster.jetstream import why
from framebus_tools.settings import NatsSettings

T = TypeVar("T")


def connector_for(address: str, settings: NatsSettings) -> Connector:
    try:
        return Connector(Cluster.parse(address, settings.login))
    except ValueError as error:
        raise UsageError(str(error)) from None


def ask(connector: Connector, question: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
    """Over a connection of its own, with one try."""
    try:
        return asyncio.run(connector.run(question))
    except Refused as error:
        raise UsageError(str(error)) from None
    except FAILURES as error:
        raise FramebusError(why(error)) from None
