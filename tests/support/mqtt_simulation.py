"""Bridges and a broker with no sockets, on a made-up clock."""

import functools
from collections import deque

from paho.mqtt.client import topic_matches_sub

from framebus.checks import checked_message
from framebus_tools.services.bridge.core import Bridge
from framebus_tools.services.bridge.outbox import Kind
from framebus_tools.settings import BridgeSettings

STEP_SECONDS = 0.5
_matches = functools.cache(topic_matches_sub)


def message(kind, channel, body, node="tracker", seq=0):
    return checked_message(kind, {"v": 1, "channel": channel, "node": node, "seq": seq, **body})


class Connection:
    """What is sent on it waits in `up` and `down`. It may outlive its bridge, as behind a proxy."""

    def __init__(self, bridge):
        self.bridge, self.is_subscribed, self.is_closed = bridge, False, False
        self.up, self.down = deque(), deque()


class Host:
    """Runs one bridge after another, for the same sites."""

    def __init__(self, name, sites, channel=(), has_site_file=True):
        self.name, self.sites, self._channels, self.has_site_file = name, sites, channel, has_site_file
        self._starts, self.connection, self.now = 0, None, 0.0
        self.start()

    def start(self):
        self.kill()
        self._starts += 1
        settings = BridgeSettings(home_assistant=True, snapshots="snapshots")
        self.bridge = Bridge(f"{self.name}{self._starts}", settings)

    def kill(self):
        self.hang_up()
        self.bridge = None

    def hang_up(self):
        if self.connection:
            self.connection.is_closed, self.connection = True, None
            self.bridge.disconnected(self.now)

    def hears(self, channel):
        return self.bridge and channel in (self._channels or [channel])


class Simulation:
    """`log` has every topic and payload that the broker was sent, and `late` those of dead bridges."""

    def __init__(self, *hosts):
        self.hosts, self.now, self.retained, self.log = hosts, 0.0, {}, []
        self.is_up, self.is_stalled, self.echoes = True, False, True
        self._connections, self._held, self.late = {}, set(), {}

    def hold(self, host):
        """Its present connection passes nothing until `release`, even if it makes a new one."""
        self._held.add(host.connection)

    def release(self):
        self._held.clear()

    def stop_broker(self, kept):
        """No last will is sent."""
        self.is_up, self.retained, self._connections = False, dict(kept), {}
        for host in self.hosts:
            host.hang_up()

    def publish(self, topic, payload, retain=False):
        self.log.append((topic, payload))
        if retain:
            self.retained[topic] = payload
            payload or self.retained.pop(topic)
        for each in self._connections:
            if each.is_subscribed and any(_matches(pattern, topic) for pattern in each.bridge.subscriptions):
                each.down.append(functools.partial(each.bridge.received, topic, payload))

    def sent(self, topic):
        return [payload for name, payload in self.log if name == topic]

    def run(self, seconds):
        for _ in range(round(seconds / STEP_SECONDS)):
            self.now += STEP_SECONDS
            if self.now % 1 == 0:
                self._speak()
            for host in self.hosts:
                self._step(host)
            for connection in list(self._connections) if not self.is_stalled else ():
                if connection not in self._held:
                    self._serve(connection)
        return self

    def _speak(self):
        for site in {id(site): site for host in self.hosts for site in host.sites}.values():
            for kind, channel, body in site.second():
                sent = message(kind, channel, body, f"tracker-of-{site.node}", site.seconds)
                for host in self.hosts:
                    if any(site is each for each in host.sites) and host.hears(channel):
                        host.bridge.note(sent, self.now)

    def _step(self, host):
        host.now = self.now
        if host.bridge and host.has_site_file:
            host.bridge.site.set_cameras([name for site in host.sites for name in site.cameras], self.now)
        if host.bridge and not host.connection and self.is_up and not self.is_stalled:
            host.connection = Connection(host.bridge)
            self._connections[host.connection] = None
            host.bridge.connected()
        if host.bridge:
            host.bridge.is_present = bool(host.connection)
            host.bridge.tick(self.now)
            for publication in host.bridge.take(self.now):
                host.connection.up.append(publication)

    def _serve(self, connection):
        bridge = connection.bridge
        if not connection.is_subscribed:
            connection.is_subscribed = self.echoes
            for topic, payload in self.retained.items() if self.echoes else ():
                if any(_matches(pattern, topic) for pattern in bridge.subscriptions):
                    connection.down.append(functools.partial(bridge.received, topic, payload))
            connection.down.append(lambda _: bridge.finish_reading())
        while connection.up:
            each = connection.up.popleft()
            self.publish(each.topic, each.payload, each.kind is Kind.RETAINED)
            if all(host.bridge is not bridge for host in self.hosts):
                self.late[each.topic] = bridge.name
            connection.down.append(functools.partial(bridge.confirm, [each]))
        if connection.is_closed:
            del self._connections[connection]
            self.publish(bridge.topics.availability, b"offline", retain=True)
            self.publish(bridge.presence, b"", retain=True)
        while connection.down and not connection.is_closed:
            connection.down.popleft()(self.now)
