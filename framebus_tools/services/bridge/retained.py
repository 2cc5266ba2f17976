"""Works out what the broker should retain. That is done at every tick, so any difference gets repaired."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.json import encode
from msgspec.structs import replace

from framebus_tools.services.bridge.channel import Body, Channel, Claim
from framebus_tools.services.bridge.home_assistant import Discovery, ShapeNames
from framebus_tools.services.bridge.peers import Peers
from framebus_tools.services.bridge.site import Lineage, Site
from framebus_tools.services.bridge.topics import CLEARED, OFFLINE, ONLINE, Topics, decoded

_FORGET_SECONDS = 600.0
_SILENT = {"state": "offline", "reason": "no bridge hears from its node"}
_REMOVED = {"state": "ended", "reason": "it was removed from the configuration", "removed": True}
_LIVE_ONLY = "timings", "load", "dozing", "rejected_edit"

Values = dict[str, bytes]  # payloads by topic


class Record(msgspec.Struct, frozen=True):
    """`CHANNEL/bridge`: the availability of Home Assistant's entities, and what a later bridge needs to know."""

    bridge: str = ""
    heard: bool = False
    online: bool = False
    counted: bool = False
    lineage: Lineage = ()


class Retained:
    """A channel's values come from what we have heard, or else from what another process left at the broker.

    Attributes:
        may_withdraw: False while Home Assistant is away, since it would miss a withdrawal and keep the entity.
    """

    def __init__(self, bridge: str, topics: Topics, site: Site, discovery: Discovery | None) -> None:
        self._bridge, self._topics, self._site, self._discovery = bridge, topics, site, discovery
        self.channels: defaultdict[str, Channel] = defaultdict(Channel)
        self.connect({})

    def connect(self, at_broker: Mapping[str, bytes]) -> None:
        self.peers, self.may_withdraw, self._at_broker = Peers(self._bridge), True, at_broker
        self._configs: defaultdict[str, set[str]] = defaultdict(set)  # each known channel's discovery topics
        self._presences: set[str] = set()

    def note(self, topic: str, payload: bytes, now: float) -> None:
        """Call it with each value from the broker, before `at_broker` has it."""
        if is_foreign := self._at_broker.get(topic) != payload:
            self.peers.note_activity(topic)
        if topic.startswith(self._topics.presence("")):
            self._presences.add(topic)
        elif name := self._topics.channel_in(topic):
            self._configs.setdefault(name, set())
        elif self._discovery and (name := self._discovery.channel_in(topic)):
            self._configs[name].add(topic)
            if is_foreign and not payload and name in self.channels and self.channels[name].claim(now) is Claim.SILENT:
                self.channels.pop(name, None)  # its device was deleted in Home Assistant

    def find_predecessors(self) -> None:
        self._site.find_predecessors(list(filter(None, map(self._lineage_at_broker, sorted(self._site.cameras)))))

    def wanted(self, now: float) -> Values:
        names = dict.fromkeys([*self.channels, *self._configs])
        values = {topic: CLEARED for topic in self._presences if self._has_died(topic)}
        for name in names:
            values |= self._of_channel(name, now)
        return values

    def our_configs(self) -> list[str]:
        return [topic for name in self._configs if self._is_ours(name) for topic in self._configs_at_broker(name)]

    def _of_channel(self, name: str, now: float) -> Values:
        channel = self.channels.get(name)
        claim = channel.claim(now) if channel else Claim.SILENT
        if self.peers.outrank(name, claim if channel else -1):
            if claim is Claim.SILENT:
                self.channels.pop(name, None)
            if self.peers.best_claim(name) >= Claim.HEARD:
                self._site.note_heard(name, now)
            return {}
        if channel and claim is not Claim.SILENT:
            return self._of_heard(name, channel, claim)
        if self._may_belong_to_a_peer(name):
            return self._configs_at_broker(name) if self._is_ours(name) else {}
        values = self._of_silent(name, channel, now)
        is_settled = values.items() <= self._at_broker.items()
        if is_settled and not (self._is_ours(name) or self._lineage_at_broker(name) or self._configs_at_broker(name)):
            self._configs.pop(name, None)  # forget it: a run over a folder may have left thousands of channels
        return values

    def _of_heard(self, name: str, channel: Channel, claim: Claim) -> Values:
        status = channel.status
        if status and status.removed:
            return self._of_removed(name, status.raw)
        self._site.note_heard(name, channel.heard_at)
        is_counted = claim is Claim.COUNTED and not channel.is_replayed  # Home Assistant would add up the old totals
        record = Record(self._bridge, True, claim >= Claim.ONLINE, is_counted, self._site.lineage_for(name))
        return self._values(name, channel, status.raw if status else None, record) | self._configs_of(name, channel)

    def _of_silent(self, name: str, channel: Channel | None, now: float) -> Values:
        heard_at = channel.heard_at if channel else -math.inf
        status = channel.status.raw if channel and channel.status else self._json_at_broker(name, "status")
        if status:
            status = {key: value for key, value in status.items() if key not in _LIVE_ONLY}
        if self._site.has_removed(name, self._lineage_at_broker(name)):
            status = {**(status or {"channel": name}), **_REMOVED}
        if status and status.get("removed"):
            if now - heard_at > _FORGET_SECONDS:
                self.channels.pop(name, None)
            return self._of_removed(name, status)
        if status and status.get("state") not in ("offline", "ended", "failed"):
            status = {**status, **_SILENT}
        if channel:
            record = Record(self._bridge, lineage=self._site.lineage_for(name))
            return self._values(name, channel, status, record) | self._configs_of(name, channel)
        record = replace(self._record(name) or Record(), heard=False, online=False, counted=False)
        values = self._values(name, Channel(), status, record) | self._configs_at_broker(name)
        return {topic: payload for topic, payload in values.items() if self._at_broker.get(topic)}

    def _of_removed(self, name: str, status: Body) -> Values:
        """The status stays, with `removed`. We do not subscribe to snapshots, so one is cleared when the record is."""
        topic, configs = self._topics.of, self._configs.get(name, ()) if self.may_withdraw else ()
        values = {topic(name, "availability"): OFFLINE, topic(name, "status"): encode(status)}
        values |= {each: CLEARED for each in (*configs, topic(name, "bridge")) if self._at_broker.get(each)}
        if count := self._emptied_count(name):
            values[topic(name, "count")] = count
        if self._discovery and (self._record(name) or self._at_broker.get(topic(name, "snapshot"))):
            values = {topic(name, "snapshot"): CLEARED} | values
        return values

    def _values(self, name: str, channel: Channel, status: Body | None, record: Record) -> Values:
        no_count = self._emptied_count(name) if channel.has_no_shapes else None
        values = {
            "availability": ONLINE if record.online else OFFLINE,
            "count": encode(channel.count) if channel.count else no_count,
            "bridge": encode(record),
            "status": encode(status) if status else None,
            "snapshot": channel.snapshot,
        }
        return {self._topics.of(name, kind): payload for kind, payload in values.items() if payload is not None}

    def _emptied_count(self, name: str) -> bytes | None:
        """The broker's count with no zones or lines. It is not cleared, since subscribers expect JSON."""
        count = self._json_at_broker(name, "count")
        return encode({**count, "zones": {}, "lines": {}}) if count else None

    def _configs_of(self, name: str, channel: Channel) -> Values:
        """Until a tracker has said which zones and lines there are, their entities stay as they were."""
        if not (discovery := self._discovery) or not channel.status:
            return self._configs_at_broker(name)
        count = channel.count
        shapes = ShapeNames(tuple(count["zones"]), tuple(count["lines"])) if count else ShapeNames()
        configs = discovery.configs(name, shapes)
        self._configs[name].update(configs)  # a login that may only write gets no echo of them
        others = {topic: payload for topic, payload in self._configs_at_broker(name).items() if topic not in configs}
        for topic in others if self.may_withdraw else ():
            if count or channel.has_no_shapes or not discovery.is_of_shape(topic):
                others[topic] = CLEARED
        return configs | others

    def _configs_at_broker(self, name: str) -> Values:
        return {topic: self._at_broker[topic] for topic in self._configs.get(name, ()) if self._at_broker.get(topic)}

    def _may_belong_to_a_peer(self, name: str) -> bool:
        """Whether another bridge wrote it lately. That one may not have claimed it yet, or be too old to claim any."""
        record = self._record(name)
        topics = (self._topics.of(name, kind) for kind in ("status", "availability", "bridge"))
        return not (record and record.bridge == self._bridge) and any(map(self.peers.is_active, topics))

    def _has_died(self, presence: str) -> bool:
        bridge = presence.removeprefix(self._topics.presence(""))
        return bridge != self._bridge and not self.peers.is_active(bridge) and not self.peers.is_active(presence)

    def _is_ours(self, name: str) -> bool:
        return name in self.channels or name in self._site.cameras

    def _lineage_at_broker(self, name: str) -> Lineage:
        return (self._record(name) or Record()).lineage

    def _record(self, name: str) -> Record | None:
        return decoded(self._at_broker.get(self._topics.of(name, "bridge"), CLEARED), Record)

    def _json_at_broker(self, name: str, kind: str) -> Body | None:
        return decoded(self._at_broker.get(self._topics.of(name, kind), CLEARED), dict[str, Any])
