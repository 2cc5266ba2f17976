"""Home Assistant's MQTT discovery: a device for each camera, and a retained config for each of its entities."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from framebus import Event
from framebus_tools.services.bridge.topics import Topics, digest

_EVENT_TYPES = "enter", "exit", "dwell", "cross"
_EVENT_KEYS = "id", "name", "direction", "label", "track_id", "time", "dwell", "reason", "attributes", "snapshot"


class ShapeNames(NamedTuple):
    zones: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()


class _Entity(NamedTuple):
    platform: str
    key: str
    name: str
    options: dict[str, Any]


class Discovery:
    """The configs' topics are `PREFIX/PLATFORM/framebus-DIGEST/CHANNEL_KEY/config`, and their unique ids are alike."""

    def __init__(self, prefix: str, topics: Topics, bridge: str, has_snapshots: bool) -> None:
        self._prefix, self._topics, self._bridge, self._has_snapshots = prefix, topics, bridge, has_snapshots
        self._group = f"framebus-{digest(topics.prefix)}"
        self._pattern = re.compile(rf"{re.escape(prefix)}/\w+/{self._group}/([A-Za-z0-9-]+)_([\w-]+)/config")
        self._cache: dict[str, tuple[ShapeNames, dict[str, bytes]]] = {}
        self.status_topic = f"{prefix}/status"
        self.subscriptions = [self.status_topic, f"{prefix}/+/{self._group}/+/config"]

    def configs(self, channel: str, shapes: ShapeNames) -> dict[str, bytes]:
        if channel not in self._cache or self._cache[channel][0] != shapes:
            self._cache[channel] = shapes, dict(self._config(channel, each) for each in self._entities(channel, shapes))
        return self._cache[channel][1]

    def channel_in(self, topic: str) -> str | None:
        match = self._pattern.fullmatch(topic)
        return unquote(match[1].replace("-", "%")) if match else None

    def is_of_shape(self, topic: str) -> bool:
        return bool((match := self._pattern.fullmatch(topic)) and match[2].startswith(("zone_", "line_")))

    def _config(self, channel: str, entity: _Entity) -> tuple[str, bytes]:
        device = re.sub("[._-]", lambda match: f"-{ord(match[0]):x}", channel)  # reversible, and with no dot
        config = {
            "name": entity.name,
            "unique_id": f"{self._group}_{device}_{entity.key}",
            "device": {"identifiers": [f"{self._group}_{device}"], "name": channel, "manufacturer": "framebus"},
            "origin": {"name": "framebus"},
            "availability_mode": "all",
            **entity.options,
        }
        topic = f"{self._prefix}/{entity.platform}/{self._group}/{device}_{entity.key}/config"
        return topic, msgspec.json.encode(config)

    def _entities(self, channel: str, shapes: ShapeNames) -> Iterator[_Entity]:
        connectivity = {"device_class": "connectivity", "payload_on": "online", "payload_off": "offline"}
        connectivity |= {"state_topic": self._topics.of(channel, "availability")}
        yield _Entity("binary_sensor", "connectivity", "Connectivity", connectivity | self._needs(channel, "heard"))
        online = self._needs(channel, "online")
        events = {"state_topic": self._topics.of(channel, "trigger"), "event_types": _EVENT_TYPES}
        yield _Entity("event", "event", "Event", events | online)
        if self._has_snapshots:
            image = {"image_topic": self._topics.of(channel, "snapshot")}
            yield _Entity("image", "snapshot", "Snapshot", image | online)
        counted = {"state_topic": self._topics.of(channel, "count")} | self._needs(channel, "counted")
        for name in shapes.zones:
            occupied = _template("{None: None, 0: 'OFF'}.get(%s, 'ON')" % _total("zones", name, "inside"))  # noqa: UP031
            occupancy = {"device_class": "occupancy", "value_template": occupied}
            yield _Entity("binary_sensor", f"zone_{digest(name)}_occupancy", f"{name} occupancy", occupancy | counted)
            for total, word in ("inside", "inside"), ("enter", "entries"), ("exit", "exits"):
                options = _sensor("zones", name, total) | counted
                yield _Entity("sensor", f"zone_{digest(name)}_{total}", f"{name} {word}", options)
        for name in shapes.lines:
            for total in "in", "out":
                options = _sensor("lines", name, total) | counted
                yield _Entity("sensor", f"line_{digest(name)}_{total}", f"{name} {total}", options)

    def _needs(self, channel: str, flag: str) -> dict[str, Any]:
        """The options that make an entity available only while this bridge runs, and `CHANNEL/bridge` has that flag."""
        presence = {"topic": self._topics.presence(self._bridge), "value_template": "{{ value or 'offline' }}"}
        template = f"{{{{ 'online' if value_json is defined and value_json.{flag} else 'offline' }}}}"
        return {"availability": [presence, {"topic": self._topics.of(channel, "bridge"), "value_template": template}]}


def trigger(event: Event) -> bytes:
    """An event as the event entity reads it."""
    return msgspec.json.encode({"event_type": event.type} | {k: event.raw[k] for k in _EVENT_KEYS if k in event.raw})


def _sensor(group: str, name: str, total: str) -> dict[str, Any]:
    state_class = "measurement" if total == "inside" else "total_increasing"
    return {"state_class": state_class, "value_template": _template(_total(group, name, total))}


def _total(group: str, name: str, total: str) -> str:
    """The Jinja expression for one total. Each character of the name that Jinja could interpret is escaped."""
    literal = re.sub("[^A-Za-z0-9 _-]", lambda match: f"\\U{ord(match[0]):08x}", name)
    return f"value_json.{group}.get('{literal}', {{}}).get('{total}')"


def _template(expression: str) -> str:
    """Home Assistant shows None as unknown."""
    return f"{{{{ {expression} if value_json is defined else None }}}}"
