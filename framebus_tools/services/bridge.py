"""`framebus bridge`: republishes messages to an MQTT broker, as JSON."""

import logging
import ssl
from collections import deque
from typing import Any, NoReturn
from urllib.parse import urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from common.errors import UsageError
from common.text import read_secret
from framebus import Count, Event, Frame
from framebus_tools.services.channel_table import ChannelTable
from framebus_tools.services.listening import messages_for, subscribed
from framebus_tools.settings import BridgeSettings, ListenSettings

log = logging.getLogger(__name__)

MAX_QUEUED_EVENTS, MAX_QUEUED_FRAMES = 10_000, 1000
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_SECONDS = 15


class Broker:
    """The connection to the broker, which Paho's thread restores whenever it is lost.

    While it is down, events and retained values are queued, and detections are dropped.
    """

    def __init__(self, settings: BridgeSettings) -> None:
        self._prefix = settings.prefix.rstrip("/")
        if not (0 < len(self._prefix) <= 200 and self._prefix.isprintable()) or set("+#$") & set(self._prefix):
            raise UsageError("--prefix must be a plain MQTT topic, with no + # or $")
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        self._retained: dict[str, bytes] = {}
        self._unsent: deque[MQTTMessageInfo] = deque()
        self._connections = self._refreshed = 0
        self._refusal, self._last_warning = "", ""
        client.max_queued_messages_set(MAX_QUEUED_EVENTS)
        client.reconnect_delay_set(1, 5)
        client.will_set(f"{self._prefix}/availability", "offline", qos=1, retain=True)
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._warn_once("cannot reach the broker")
        client.on_disconnect = lambda *_: self._warn_once(self._refusal or "lost the broker")
        self._connect(settings)
        client.loop_start()

    def retain(self, topic: str, payload: bytes) -> None:
        if self._retained.get(topic) != payload and self._client.is_connected():
            self._client.publish(f"{self._prefix}/{topic}", payload, qos=1, retain=True)
        self._retained[topic] = payload

    def send_event(self, topic: str, payload: bytes) -> None:
        if self._client.publish(f"{self._prefix}/{topic}", payload, qos=1).rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self._warn_once(f"{MAX_QUEUED_EVENTS} events wait for the broker, so newer ones are lost")

    def send_frame(self, topic: str, payload: bytes) -> None:
        while self._unsent and (self._unsent[0].rc or self._unsent[0].is_published()):
            self._unsent.popleft()
        if self._client.is_connected() and len(self._unsent) < MAX_QUEUED_FRAMES:
            self._unsent.append(self._client.publish(f"{self._prefix}/{topic}", payload))

    def tick(self) -> None:
        """Raises if the first login was refused. After a reconnect, resends retained values in case they were lost."""
        if self._refusal and not self._connections:
            raise UsageError(f"{self._refusal}: check --mqtt-user and its password")
        if self._refreshed != self._connections and self._client.is_connected():
            retained, self._retained, self._refreshed = self._retained, {}, self._connections
            self._unsent.clear()
            for topic, payload in (retained | {"availability": b"online"}).items():
                self.retain(topic, payload)

    def _connect(self, settings: BridgeSettings) -> None:
        try:
            url = urlsplit(settings.broker if "://" in settings.broker else f"mqtt://{settings.broker}")
            host, port = url.hostname or "", url.port or _PORTS[url.scheme]
            if not host or url.username or url.scheme not in _PORTS:
                raise ValueError
        except (KeyError, ValueError):
            raise UsageError(
                "--broker must be mqtt://HOST[:PORT] or mqtts://…, with the login given separately"
            ) from None
        if settings.ca_file and url.scheme != "mqtts":
            raise UsageError("--ca-file needs a --broker that starts with mqtts://")
        if settings.mqtt_user:
            self._client.username_pw_set(
                settings.mqtt_user, read_secret(settings.mqtt_password_file, settings.mqtt_password)
            )
        try:
            if url.scheme == "mqtts":
                self._client.tls_set_context(ssl.create_default_context(cafile=settings.ca_file))
        except OSError as error:
            raise UsageError(f"cannot read {settings.ca_file}: {error.strerror}") from None
        try:
            self._client.connect(host, port, _KEEPALIVE_SECONDS)
        except ssl.SSLCertVerificationError as error:
            raise UsageError(
                f"the broker's certificate is not trusted ({error.verify_message}): see --ca-file"
            ) from None
        except OSError:
            self._client.connect_async(host, port, _KEEPALIVE_SECONDS)

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self._refusal = f"the broker refused us ({reason})" if reason.is_failure else ""
        if not reason.is_failure:
            self._connections, self._last_warning = self._connections + 1, ""
            log.info("connected to the broker")

    def _warn_once(self, problem: str) -> None:
        if problem != self._last_warning:
            log.warning("%s; trying again", problem)
        self._last_warning = problem


def serve(listen: ListenSettings, settings: BridgeSettings) -> NoReturn:
    broker, channel_table, encode = Broker(settings), ChannelTable(), msgspec.json.encode
    with subscribed(listen, ("status", "event", "count", *["det"] * (not settings.no_detections))) as subscriber:
        while True:
            for message in messages_for(subscriber, 0.25):
                channel_table.note(message)
                if isinstance(message, Frame):
                    broker.send_frame(f"{message.channel}/det", encode(message.raw))
                elif isinstance(message, Event):
                    broker.send_event(f"{message.channel}/event", encode(message.raw))
                elif isinstance(message, Count):  # without `seq`, so that it is sent only when it changes
                    broker.retain(
                        f"{message.channel}/count", encode({k: v for k, v in message.raw.items() if k != "seq"})
                    )
            for line in channel_table.lines():
                broker.retain(f"{line.channel}/availability", b"online" if line.state == "online" else b"offline")
                if line.status:
                    broker.retain(f"{line.channel}/status", encode(line.status.raw))
            broker.tick()
