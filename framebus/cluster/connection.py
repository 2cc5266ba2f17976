"""Connections to NATS.

Each is a new client. nats-py's own reconnection first waits until the old socket has sent all that it holds.
That takes minutes if the server has lost power.
"""

import asyncio
import logging
import random
import re
import ssl
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

import nats.errors
from nats.aio.client import Client

from framebus.cluster.address import Cluster
from framebus.cluster.login import options_for, read_credentials

log = logging.getLogger("framebus")
denials_log = log.getChild("permissions")  # which is still heard if a service silences `log`

FAILURES = (nats.errors.Error, OSError)  # the second covers time-outs
_CONNECT_SECONDS, _CLOSE_SECONDS, _RETRY_SECONDS = 2, 0.3, 0.25
_PING_SECONDS, _MISSED_PINGS = 0.5, 4  # a host must find another server before its peers give it up
_SLOW_PING_SECONDS = 60.0
_DENIAL = re.compile(r'permissions violation for (publish|subscription) to "(.*?)"')

T = TypeVar("T")

# nats-py starts TLS in a way that makes asyncio log this each time a server hangs up.
logging.getLogger("asyncio").addFilter(lambda record: "true from eof_received()" not in str(record.msg))


class Unreachable(ConnectionError):
    """No server answers."""


class Refused(Unreachable):
    """A server answers, but one side does not accept the other's login or certificate."""


class Connector:
    """Tries the servers in turn, also those that it has learned of from another. Raises ValueError for a bad file.

    Attributes:
        denial: The first permission that the latest connection has lacked, as a sentence.
    """

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self._options = cluster, options_for(cluster.login)
        read_credentials(cluster.login.creds)
        self._servers = deque(random.sample(cluster.servers, len(cluster.servers)))
        self._certified_as: dict[str, str | None] = {}  # a learned address is an IP, and a certificate has a name
        self.denial, self._logs_denials, self._logged = "", False, set[tuple[str, str]]()

    async def run(self, work: Callable[[Client], Coroutine[Any, Any, T]], is_patient: bool = False) -> T:
        """Connects, and does `work`. Raises one of `FAILURES`, also if the connection is lost meanwhile.

        Work that fetches much `is_patient`, since the answers to our pings wait behind it.
        """
        client = await self._connect(_SLOW_PING_SECONDS if is_patient else _PING_SECONDS)
        working, losing = asyncio.create_task(work(client)), asyncio.create_task(_until_lost(client))
        try:
            await asyncio.wait([working, losing], return_when=asyncio.FIRST_COMPLETED)
            if working.done() and client.is_connected:
                return working.result()
            raise ConnectionError(f"the connection to NATS at {self._servers[-1]} was lost")
        finally:
            self._learn_from(client)
            for task in (working, losing, closing := asyncio.create_task(client.close())):
                task.add_done_callback(lambda task: task.cancelled() or task.exception())
            working.cancel()
            await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
            losing.cancel()
            closing.cancel()

    async def keep_running(self, work: Callable[[Client], Coroutine[Any, Any, object]]) -> NoReturn:
        """Does `work` again on each new connection. A failure is logged once, and so is a missing permission."""
        complaint, self._logs_denials = "", True

        async def announced(client: Client) -> None:
            nonlocal complaint
            if complaint:
                log.info("connected to NATS at %s", self._servers[-1])
            complaint = ""
            await work(client)

        while True:
            try:
                await self.run(announced)
            except FAILURES as error:
                if describe(error) != complaint:
                    complaint = describe(error)
                    log.warning("%s; trying again", complaint)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _connect(self, ping_seconds: float) -> Client:
        failures: list[BaseException] = []
        self.denial = ""
        for _ in range(len(self._servers)):
            self._servers.rotate(-1)
            client = Client()
            try:
                await asyncio.wait_for(self._open(client, self._servers[-1], ping_seconds), 2 * _CONNECT_SECONDS)
                return client
            except FAILURES as error:
                failures.append(error)
                with suppress(*FAILURES, AssertionError):
                    await asyncio.wait_for(client.close(), _CLOSE_SECONDS)
        if refusal := next(filter(_is_refusal, failures), None):
            raise Refused(f"cannot log in to NATS at {self.cluster}: {describe(refusal)}")
        raise Unreachable(f"no NATS server answers at {self.cluster}")

    def _open(self, client: Client, server: str, ping_seconds: float) -> Awaitable[None]:
        try:
            credentials = read_credentials(self.cluster.login.creds)  # each time, since they may have been renewed
        except ValueError as error:
            raise Refused(str(error)) from None
        return client.connect(
            server,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=_CONNECT_SECONDS,
            ping_interval=ping_seconds,  # type: ignore[arg-type]
            max_outstanding_pings=_MISSED_PINGS,
            error_cb=self._note_denial,
            user_credentials=credentials,
            tls_hostname=self._certified_as.get(server),
            **self._options,
        )

    async def _note_denial(self, error: Exception) -> None:
        """Any other error also ends the connection, or a request."""
        if not (found := _DENIAL.search(str(error))):
            return
        verb, subject = "publish on" if found[1] == "publish" else "subscribe to", found[2]
        sentence = f"our NATS user has no permission to {verb} {subject}"
        self.denial = self.denial or sentence
        if self._logs_denials and (kind := (verb, subject.partition(".")[0])) not in self._logged:
            self._logged.add(kind)
            denials_log.error("%s", sentence)

    def _learn_from(self, client: Client) -> None:
        via = self._servers[-1]
        for url in client.discovered_servers:
            if (server := url.geturl()) not in self._servers:
                self._servers.appendleft(server)
                is_ip = not (url.hostname or "").strip("0123456789.") or ":" in (url.hostname or "")
                self._certified_as[server] = self._certified_as.get(via, urlsplit(via).hostname) if is_ip else None


def describe(error: BaseException) -> str:
    text = getattr(error, "description", None) or getattr(error, "verify_message", None) or str(error)
    return "NATS does not answer" if isinstance(error, TimeoutError) else text.removeprefix("nats: ").strip("' ")


async def _until_lost(client: Client) -> None:
    """It polls, because a client that cannot send what it holds never calls back."""
    while client.is_connected:
        await asyncio.sleep(_RETRY_SECONDS)


def _is_refusal(error: BaseException) -> bool:
    is_of_tls = isinstance(error, ssl.SSLError | nats.errors.SecureConnWantedError)
    is_of_login = isinstance(error, Refused) or "authorization violation" in str(error).lower()
    return is_of_login or (is_of_tls and not isinstance(error, ssl.SSLEOFError))
