"""The bridge against a running Home Assistant. It is no part of the suite: docs/testing.md has its command."""

import contextlib
import json
import os
import signal
from pathlib import Path

from tests.support.mqtt import Camera, Mosquitto, Site, Speaker, event
from tests.support.processes import wait_for

ZONES = "yard", "Yard", "y'a\"r\\d", "{{ 1/0 }} {% raw %} {# #}", "a/+/#", "Hof ü 門 🚗", "get", "items", "1", "%s ~"
SNAPSHOT = "20260101T000000.000Z_gate.1_0123456789abcdef.jpg"


def test_entities_follow_the_site_through_restarts_of_everything(spawn, start, bus, tmp_path):
    gate, broker = Camera(zones=ZONES, lines=("yard", "in"), total=5), Mosquitto(spawn, tmp_path).start()
    site = Site({"gate.1": gate, "gate_1": Camera(), "hall": Camera(zones=()), "shed": Camera(), "barn": Camera()})
    (tmp_path / SNAPSHOT).write_bytes(bytes(1234))
    (tmp_path / "config").mkdir()
    (tmp_path / "config/configuration.yaml").touch()
    cores = []

    def start_core():
        python, script = os.environ["HOME_ASSISTANT_PYTHON"], Path(__file__).with_name("core.py")
        cores.append(spawn(python, "-I", script, "config", broker.port))
        wait_for(lambda: "\n" in cores[-1].stdout or cores[-1].popen.poll(), 120)

    def stop_core():
        cores[-1].signal(signal.SIGTERM)
        cores[-1].wait()

    def start_bridge():
        options = "--broker", f"127.0.0.1:{broker.port}", "--home-assistant", "--snapshots", tmp_path
        return start("bridge", speaker.endpoint, *options, "-c", site.write(tmp_path / "site.yaml"))

    def now():
        return json.loads(cores[-1].stdout.split("\n")[-2])

    def expect(states):
        entities = lambda: now()["entities"]  # noqa: E731
        wait_for(lambda: {name: entities().get(name, {}).get("state") for name in states} == states, 60)

    def fire(identity):
        speaker.events.put(("gate.1", event(identity, name=ZONES[3], snapshot=SNAPSHOT)))
        wait_for(lambda: identity in now()["fired"])

    words = {"occupancy": "on", "inside": "3", "entries": "5", "exits": "2"}
    counts = {f"gate.1: {zone} {word}": state for zone in ZONES for word, state in words.items()}
    counts |= {"gate.1: yard in": "5", "gate.1: in in": "5", "gate.1: in out": "0"}
    healthy = counts | {"gate.1: Connectivity": "on", "hall: Connectivity": "on", "gate_1: yard occupancy": "off"}
    start_core()
    with contextlib.closing(Speaker(Site({}), f"ipc://{bus}/out")) as speaker:
        speaker.site, bridge = site, start_bridge()
        expect(healthy)
        fire("first")
        assert now()["entities"]["gate.1: Event"]["name"] == ZONES[3]
        wait_for(lambda: now()["entities"]["gate.1: Snapshot"]["bytes"] == 1234)
        identities = {name: entity["entity_id"] for name, entity in now()["entities"].items()}

        gate.state = "offline"
        expect(dict.fromkeys([*counts, "gate.1: Event", "gate.1: Snapshot"], "unavailable"))
        expect({"gate.1: Connectivity": "off", "hall: Connectivity": "on"})
        gate.state, site.is_up = "online", False
        expect(dict.fromkeys(identities, "unavailable"))
        site.restart()
        expect(healthy)

        site.remove("shed")
        gate.lines = ("yard", "in", "new")
        site.cameras["barn"].zones = ()
        expect(
            {"shed: Connectivity": None, "barn: yard inside": None, "barn: Connectivity": "on", "gate.1: new in": "5"}
        )

        bridge.kill()
        expect(dict.fromkeys(healthy, "unavailable"))
        del site.cameras["barn"]
        gate.lines = ("yard", "in")
        site.restart()
        start_bridge()
        expect(healthy | {"barn: Connectivity": None, "gate.1: new in": None})

        broker.process.kill()
        expect(dict.fromkeys(healthy, "unavailable"))
        broker.start()
        expect(healthy)
        fire("second")
        assert (now()["fired"], now()["devices"]) == (["first", "second"], ["gate.1", "gate_1", "hall"])

        stop_core()
        site.remove("hall")
        wait_for(lambda: b"removed" in broker.retained()["framebus/hall/status"])
        start_core()
        expect(healthy | {"hall: Connectivity": None})
        fire("third")
        assert (now()["fired"], now()["devices"]) == (["third"], ["gate.1", "gate_1"])
        assert {name: entity["entity_id"] for name, entity in now()["entities"].items()}.items() <= identities.items()
    complaints = [line for core in cores for line in core.log.splitlines() if line.startswith(("WARNING", "ERROR"))]
    assert [line for line in complaints if "Error returned from MQTT server" not in line] == []
