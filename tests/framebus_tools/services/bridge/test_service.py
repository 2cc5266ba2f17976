"""Against a real Mosquitto."""

import contextlib
import json
import signal

import pytest
import zmq

from common.publish.publisher import Publisher
from tests.support.docker import call
from tests.support.mqtt import Camera, Mosquitto, Proxy, Site, Speaker, event
from tests.support.processes import program, wait_for


class SecureMosquitto(Mosquitto):
    """With TLS and a login."""

    def __init__(self, spawn, folder):
        super().__init__(spawn, folder, "certfile ca.pem", "keyfile key.pem", "password_file passwords")
        subject = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
        call(program("openssl"), "req", "-x509", "-nodes", *subject, "-keyout", "key.pem", "-out", "ca.pem", cwd=folder)
        call(program("mosquitto_passwd"), "-b", "-c", "passwords", "bus", "p@ss w", cwd=folder)
        self.options = "--broker", f"mqtts://127.0.0.1:{self.port}", "--mqtt-user", "bus"

    def subscribe(self):
        """Returns a function that gives the payloads so far on a topic."""
        login = "-h", "127.0.0.1", "-p", self.port, "--cafile", "ca.pem", "-u", "bus", "-P", "p@ss w"
        client = self._spawn(program("mosquitto_sub"), *login, "-t", "#", "-v")
        pairs = lambda: (line.split(" ", 1) for line in client.stdout.split("\n")[:-1])  # noqa: E731
        return lambda topic: [payload for name, payload in pairs() if name == f"framebus/{topic}"]


@pytest.fixture
def broker(spawn, tmp_path):
    return SecureMosquitto(spawn, tmp_path)


@pytest.fixture
def bridge(start, broker):
    return lambda *options: start("bridge", *broker.options, *options, env={"FRAMEBUS_MQTT_PASSWORD": "p@ss w"})


def test_detections_and_availability_follow_the_camera_the_node_and_the_bridge(
    broker, bridge, node, decode, clip, listener
):
    infer, ours = node(), bridge(listener.endpoint, "--ca-file", "ca.pem").wait_for_log("cannot reach the broker")
    broker.start()
    heard = broker.subscribe()
    decoder = decode(clip(), "gate", "--live", "--loop")
    result = json.loads(wait_for(lambda: heard("gate/det"))[0])
    wait_for(lambda: result in [{k: v for k, v in r.items() if k != "received"} for r in listener.results("gate")])
    for act, topic, state in [
        (lambda: None, "gate/availability", "online"),
        (decoder.kill, "gate/availability", "offline"),
        (lambda: decode(clip(), "gate", "--live", "--loop"), "gate/availability", "online"),
        (infer.kill, "gate/availability", "offline"),
        (lambda: None, "availability", "online"),
        (ours.kill, "availability", "offline"),
    ]:
        act()
        wait_for(lambda topic=topic, state=state: heard(topic)[-1:] == [state])
    late = broker.subscribe()
    wait_for(lambda: late("availability") == late("gate/availability") == ["offline"])


def test_counts_and_events_outlast_a_restart_of_the_broker(broker, bridge, bus):
    event = {"id": "e", "type": "enter", "name": "z", "track_id": 1, "label": "é", "box": [0.0] * 4}
    event |= {"epoch": "a", "frame": 0, "pts": None, "time": 1.0, "attributes": {"plate": {"label": "a/#", "score": 1}}}
    broker.start()
    with zmq.Context() as context, Publisher(context, f"ipc://{bus}/out") as tracker:
        ours = bridge(f"ipc://{bus}/out", "--ca-file", "ca.pem").wait_for_log("connected")
        wait_for(lambda: tracker.read_subscriptions() or tracker.subscriptions)
        tracker.publish("count", "gate", {"zones": {}, "lines": {"door": {"in": 3}}})
        heard = broker.subscribe()
        wait_for(lambda: heard("gate/count"))

        broker.process.kill()
        ours.wait_for_log("lost the broker")
        tracker.publish("event", "gate", event)
        ours.signal(signal.SIGSTOP)  # until we are listening again, since an event is not retained
        broker.start()
        heard = broker.subscribe()
        broker.process.wait_for_log("New client connected")
        ours.signal(signal.SIGCONT)
        assert json.loads(wait_for(lambda: heard("gate/event"))[0]).items() >= event.items()
        assert json.loads(wait_for(lambda: heard("gate/count"))[0])["lines"] == {"door": {"in": 3}}


def test_a_broker_that_hangs_up_on_all_but_the_plain_topics_gets_those(spawn, start, bus, tmp_path):
    broker = Mosquitto(spawn, tmp_path).start()
    with (
        contextlib.closing(Proxy(broker.port, lambda data: b"/heartbeat" in data or b"/bridge" in data)) as proxy,
        contextlib.closing(Speaker(Site({"gate": Camera()}), f"ipc://{bus}/out")) as speaker,
    ):
        start("bridge", speaker.endpoint, "--broker", f"127.0.0.1:{proxy.port}").wait_for_log("we only write")
        wait_for(lambda: broker.retained().get("framebus/gate/availability") == b"online")
        assert broker.retained()["framebus/availability"] == b"online"


def test_a_snapshot_that_is_too_large_for_the_broker_holds_nothing_else_up(spawn, start, bus, tmp_path):
    broker = Mosquitto(spawn, tmp_path, "allow_anonymous true", "max_packet_size 8000").start()
    (snapshot := tmp_path / "20260101T000000.000Z_gate_0123456789abcdef.jpg").write_bytes(bytes(30_000))
    with contextlib.closing(Speaker(site := Site({"gate": Camera()}), f"ipc://{bus}/out")) as speaker:
        options = "--broker", f"127.0.0.1:{broker.port}", "--home-assistant", "--snapshots", tmp_path
        ours = start("bridge", speaker.endpoint, *options)
        wait_for(lambda: "framebus/gate/status" in broker.retained())
        speaker.events.put(("gate", event("1", snapshot=snapshot.name)))
        ours.wait_for_log("hangs up on snapshots")
        site.cameras["gate"].state = "failed"
        wait_for(lambda: b"failed" in broker.retained()["framebus/gate/status"])
        assert "we only write" not in ours.log


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--ca-file", "ca.pem", "--mqtt-password", "hunter2"], "refused us (Not authorized)"),
        ([], "certificate is not trusted"),
        (["--broker", "mqtt://bus:hunter2@127.0.0.1"], "login given separately"),
        (["--prefix", "a/#"], "plain MQTT topic"),
        (["--home-assistant", "--discovery-prefix", "+"], "--discovery-prefix must be"),
        (["--snapshots", "."], "need --home-assistant"),
    ],
)
def test_what_cannot_work_ends_it_with_the_cause(broker, bridge, bus, options, complaint):
    broker.start()
    log = bridge(f"ipc://{bus}/none", *options).wait(2).log
    assert (complaint in log, "hunter2" in log) == (True, False)
