"""The connection to the broker. Paho's threads only queue their callbacks, which `exchange` then runs."""

import logging
import socket
import ssl
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from common.errors import UsageError
from common.process.clock import running_time
from common.text import read_secret
from framebus_tools.services.bridge.core import Bridge
from framebus_tools.services.bridge.session import Session
from framebus_tools.services.bridge.topics import CLEARED, OFFLINE
from framebus_tools.settings import BridgeSettings

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_BAD_ADDRESS = "--broker must be mqtt://HOST[:PORT] or mqtts://…, with the login given separately"
_KEEPALIVE_SECONDS = 15
_RETRY_SECONDS = 1, 4
_SHORT_SECONDS, _MOST_SHORT_SESSIONS = 2.0, 3
_FIRST_WRITE_ONLY_SECONDS = 60.0


class ClientFactory:
    """Checks the broker's address, login and certificates once, and makes Paho clients with them."""

    def __init__(self, settings: BridgeSettings) -> None:
        try:
            url = urlsplit(settings.broker if "://" in settings.broker else f"mqtt://{settings.broker}")
            self.address = url.hostname or "", url.port or _PORTS[url.scheme]
            if not url.hostname or url.username or url.scheme not in _PORTS:
                raise ValueError
        except (KeyError, ValueError):
            raise UsageError(_BAD_ADDRESS) from None
        if settings.ca_file and url.scheme != "mqtts":
            raise UsageError("--ca-file needs a --broker that starts with mqtts://")
        self._user = settings.mqtt_user
        self._password = read_secret(settings.mqtt_password_file, settings.mqtt_password) if self._user else None
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file) if url.scheme == "mqtts" else None
        except OSError as error:
            raise UsageError(f"cannot read {settings.ca_file}: {error.strerror}") from None

    def make(self, name: str, will: tuple[str, bytes], reconnects: bool) -> Client:
        """`name` is the client id. The broker ends an older connection with that id, so its last will is not late."""
        client = Client(CallbackAPIVersion.VERSION2, name, reconnect_on_failure=reconnects)
        if self._user:
            client.username_pw_set(self._user, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        client.will_set(*will, qos=1, retain=True)
        client.reconnect_delay_set(*_RETRY_SECONDS)
        client.max_inflight_messages_set(0)  # the outbox limits them
        client.on_socket_open = lambda _c, _u, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
        client.connect_async(*self.address, _KEEPALIVE_SECONDS)
        return client


class Broker:
    """Each connection has a new client, since Paho would send the old one's outdated values again.

    A connection has only one last will, and `availability` is shared by all bridges of a prefix. So the bridge's own
    presence has a second connection, which carries nothing else.
    """

    def __init__(self, settings: BridgeSettings, bridge: Bridge) -> None:
        self._clients, self._bridge = ClientFactory(settings), bridge
        self._calls: SimpleQueue[tuple[Client, Callable[[], object]]] = SimpleQueue()
        self._retry_at, self._retry_seconds = 0.0, _RETRY_SECONDS[0]
        self._has_connected, self._refusal, self._last_warning = False, "", ""
        self._session: Session | None = None
        self._short_sessions, self._write_only_seconds = 0, _FIRST_WRITE_ONLY_SECONDS
        self._client: Client | None = self._new_client()
        try:
            self._client.reconnect()
        except ssl.SSLCertVerificationError as error:
            why = error.verify_message
            raise UsageError(f"the broker's certificate is not trusted ({why}): see --ca-file") from None
        except OSError:
            self._client = self._new_client()
        self._client.loop_start()
        self._presence = None
        if bridge.presence:
            self._presence = self._clients.make(f"framebus{bridge.name}w", (bridge.presence, CLEARED), reconnects=True)
            self._presence.loop_start()

    def exchange(self) -> None:
        """Runs the queued callbacks, and sends what is due. Raises if the first login was refused."""
        for _ in range(self._calls.qsize()):
            client, call = self._calls.get()
            if client is self._client:
                call()
        self._bridge.is_present = bool(self._presence and self._presence.is_connected())
        if self._session:
            self._session.send(running_time())
            if self._session.only_writes and running_time() - self._session.began > self._write_only_seconds:
                self._write_only_seconds *= 10  # try again: the broker may have been crashing, not refusing
                self._session.hang_up()
        elif not self._client and time.monotonic() >= self._retry_at:
            self._client = self._new_client()
            self._client.loop_start()

    def _new_client(self) -> Client:
        bridge = self._bridge
        client = self._clients.make(f"framebus{bridge.name}", (bridge.topics.availability, OFFLINE), reconnects=False)

        client.on_connect = lambda c, _u, _f, reason, _p: self._later(c, self._on_connect, c, reason)
        client.on_connect_fail = lambda c, _u: self._give_up(c)
        client.on_disconnect = lambda c, *_: self._later(c, self._on_disconnect, "lost the broker")
        return client

    def _later(self, client: Client, call: Callable[..., object], *arguments: object) -> None:
        self._calls.put((client, partial(call, *arguments)))

    def _give_up(self, client: Client) -> None:
        client.loop_stop()
        self._later(client, self._on_disconnect, "cannot reach the broker")

    def _on_connect(self, client: Client, reason: ReasonCode) -> None:
        self._refusal = f"the broker refused us ({reason})" if reason.is_failure else ""
        if self._refusal and not self._has_connected:
            raise UsageError(f"{self._refusal}: check --mqtt-user and its password")
        if not self._refusal:
            self._has_connected, self._last_warning, self._retry_seconds = True, "", _RETRY_SECONDS[0]
            log.info("connected to the broker")
            if only_writes := self._short_sessions >= _MOST_SHORT_SESSIONS:  # some brokers refuse by hanging up
                log.warning("the broker keeps hanging up, so we only write, and outdated values may stay there")
            self._session = Session(client, self._bridge, self._later, only_writes)

    def _on_disconnect(self, cause: str) -> None:
        if (problem := self._refusal or cause) != self._last_warning:
            log.warning("%s; trying again", problem)
        self._last_warning, self._refusal = problem, ""
        if self._session:
            is_short = running_time() - self._session.began < _SHORT_SECONDS
            self._short_sessions = self._short_sessions + 1 if is_short else 0
            self._session.close()
        self._client, self._session, self._retry_at = None, None, time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _RETRY_SECONDS[1])
        if self._presence and self._presence.is_connected() and self._bridge.presence:
            self._presence.publish(self._bridge.presence, CLEARED, retain=True)
