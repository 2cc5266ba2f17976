"""For the bridge: made-up sites, what a broker should retain of them, and a real Mosquitto."""

import contextlib
import getpass
import itertools
import json
import queue
import socket
import threading
from dataclasses import dataclass, field

import zmq
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from common.publish.publisher import Publisher
from testkit.cameras import free_port
from tests.support.processes import program

_serials = itertools.count()


@dataclass
class Camera:
    state: str = "online"
    zones: tuple = ("yard",)
    lines: tuple = ()
    total: int = 0


@dataclass
class Site:
    """A node and its tracker. `removals` are the cameras that it has been seen to lose, with the repeats to come."""

    cameras: dict
    is_up: bool = True
    removals: dict = field(default_factory=dict)
    node: str = field(default_factory=lambda: f"node{next(_serials)}")
    seconds: int = 0

    def restart(self):
        self.is_up, self.removals, self.node = True, {}, f"node{next(_serials)}"

    def remove(self, name, repeats=5):
        del self.cameras[name]
        self.removals[name] = repeats

    def write(self, path):
        """Its site.yaml, for a bridge."""
        path.write_text(json.dumps({"cameras": dict.fromkeys(self.cameras, "clip.mp4")}))
        return path

    def second(self):
        """The kind, channel and body of each message of the next second."""
        self.seconds += 1
        self.removals = {name: left - 1 for name, left in self.removals.items() if left and name not in self.cameras}
        for name in self.removals if self.is_up else ():
            yield "status", name, self.status("ended") | {"removed": True}
        for name, camera in list(self.cameras.items()) if self.is_up else ():
            yield "status", name, self.status(camera.state)
            if camera.zones or camera.lines:
                yield "count", name, totals(camera)

    def status(self, state):
        counters = dict.fromkeys(("decoded", "analysed", "skipped", "dropped", "errors"), self.seconds)
        names = {"state": state, "reason": "", "decoder": "software", "frames": "memfd", "model": "m"}
        return names | counters | {"reconnects": 0, "timings": {"infer": self.seconds / 7}, "origin": self.node}


def totals(camera):
    zone = {"enter": camera.total, "exit": camera.total // 2, "inside": camera.total - camera.total // 2}
    line = {"in": camera.total, "out": 0}
    return {"zones": dict.fromkeys(camera.zones, zone), "lines": dict.fromkeys(camera.lines, line)}


def event(identity, **more):
    body = {"id": identity, "type": "enter", "name": "yard", "track_id": 1, "label": "person", "box": [0.0] * 4}
    return body | {"epoch": "e", "frame": 0, "pts": None, "time": 1.0} | more


def entities(retained, channel):
    """Its announced entities' configs, by name."""
    configs = (json.loads(payload) for topic, payload in retained.items() if topic.endswith("/config"))
    return {config["name"]: config for config in configs if config["device"]["name"] == channel}


def untruths(retained, sites, ever):
    """What is wrong at a broker whose bridges all run. Of a site that is down, it may hold nothing."""
    wrong = [] if retained.get("framebus/availability") == b"online" else ["availability"]
    if len([topic for topic in retained if "/@bridge/" in topic]) != len(sites):
        wrong.append("presences")
    for name in ever:
        site = next((site for site in sites if name in site.cameras and site.is_up), None)
        state = retained.get(f"framebus/{name}/availability")
        status, count, record = (
            json.loads(retained.get(f"framebus/{name}/{kind}", "{}")) for kind in ("status", "count", "bridge")
        )
        announced = entities(retained, name)
        if site:
            camera = site.cameras[name]
            is_online, is_counted = camera.state == "online", bool(camera.zones or camera.lines)
            names = [f"{zone} {word}" for zone in camera.zones for word in ("occupancy", "inside", "entries", "exits")]
            names += [f"{line} {way}" for line in camera.lines for way in ("in", "out")]
            truths = {
                "availability": state == (b"online" if is_online else b"offline"),
                "status": status.get("state") == camera.state,
                "count": count.items() >= totals(camera).items()
                if is_counted
                else not any(map(count.get, ("zones", "lines"))),
                "record": (record.get("online"), record.get("counted")) == (is_online, is_online and is_counted),
                "entities": announced.keys() - {"Snapshot"} == {"Connectivity", "Event", *names},
                "presence": all(each["availability"][0]["topic"] in retained for each in announced.values()),
            }
        else:
            truths = {
                "availability": state in (None, b"offline"),
                "status": status.get("state") in (None, "offline", "ended", "failed"),
                "record": not any(record.get(flag) for flag in ("heard", "online", "counted")),
                "withdrawn": not announced or not all(site.is_up for site in sites),
            }
        wrong += [f"{name}: {what}" for what, holds in truths.items() if not holds]
    return wrong


class Mosquitto:
    """With persistence, which it saves when it is terminated."""

    def __init__(self, spawn, folder, *settings):
        self._spawn, self.port, self.database = spawn, free_port(), folder / "mosquitto.db"
        lines = [f"listener {self.port} 127.0.0.1", f"user {getpass.getuser()}", "persistence true"]
        (folder / "mosquitto.conf").write_text("\n".join([*lines, *(settings or ["allow_anonymous true"]), ""]))

    def start(self):
        self.process = self._spawn(program("mosquitto"), "-c", "mosquitto.conf").wait_for_log("running")
        return self

    def retained(self):
        found, done = {}, threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _c, _u, message: message.retain and found.update({message.topic: message.payload})
        client.on_unsubscribe = lambda *_: done.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#")
        client.unsubscribe("nothing")
        while not done.is_set():
            assert client.loop() == 0
        client.disconnect()
        return found


class Proxy:
    """Holds what passes through it while `flowing` is clear. It hangs up on data that is `refused`."""

    def __init__(self, port, refused=lambda data: False):
        self._refused = refused
        self._target, self._server = port, socket.create_server(("127.0.0.1", 0))
        self.port, self.flowing = self._server.getsockname()[1], threading.Event()
        self.flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.flowing.set()
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._server.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as far:
            (back := threading.Thread(target=self._forward, args=[far, near], daemon=True)).start()
            self._forward(near, far)
            back.join()

    def _forward(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and not self._refused(data):
                self.flowing.wait()
                sink.sendall(data)
        self.flowing.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Speaker:
    """Publishes a site's messages every second, as its tracker would, until it is closed."""

    def __init__(self, site, endpoint):
        self.site, self.endpoint, self.events = site, endpoint, queue.SimpleQueue()
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._speak)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def _speak(self):
        with zmq.Context() as context, Publisher(context, self.endpoint) as publisher:
            for tenth in itertools.count():
                if self._closed.wait(0.1):
                    return
                for message in self.site.second() if tenth % 10 == 0 else ():
                    publisher.publish(*message)
                while not self.events.empty():
                    publisher.publish("event", *self.events.get())
