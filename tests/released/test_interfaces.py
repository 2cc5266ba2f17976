"""A program that was written against the release keeps working."""

import contextlib
import inspect
import json
import os
import select
import shutil

import click
import msgpack
import pytest
from prometheus_client.parser import text_string_to_metric_families

import framebus
from common.bus import memfd, protocol
from framebus.messages import parse
from framebus_tools.cli import command as cli
from testkit.cameras import free_port
from tests.support import families
from tests.support.media import RELEASED, assert_own_pixels, save
from tests.support.peer import Peer
from tests.support.processes import connections, get, wait_for

SURFACE = json.loads((RELEASED / "surface.json").read_text())
BUS = msgpack.unpackb((RELEASED / "bus.msgpack").read_bytes())
PUBLISHED = msgpack.unpackb((RELEASED / "published.msgpack").read_bytes())
PARSERS = {
    protocol.CONTROL_TO_NODE: ("Hello", "Volunteer", "Announce", "Heartbeat"),
    protocol.CONTROL_TO_DECODER: ("Welcome", "Camera", "Refusal", "Acknowledge"),
    protocol.FRAMES_TO_NODE: ("Ready",),
    protocol.FRAMES_TO_DECODER: ("Free",),
}


def assert_same_shape(now, released):
    """Every released key is there, with a value of the same type. There may be more keys."""
    assert type(now) is type(released)
    if isinstance(released, dict):
        for key, value in released.items():
            assert_same_shape(now[key], value)
    elif isinstance(released, list) and released:
        assert_same_shape(now[0], released[0])


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_flags_keep_their_names_variables_and_choices(command):
    options = [option for option in cli.framebus.commands[command].params if isinstance(option, click.Option)]
    now = [{*o.opts, f"${o.envvar}", *(f"={c}" for c in getattr(o.type, "choices", ()))} for o in options]
    assert [flag for flag in SURFACE["flags"][command] if not any(set(flag.split()) <= words for words in now)] == []


@pytest.mark.parametrize("name", SURFACE["exports"])
def test_exports_keep_their_parameters_and_members(name):
    released, exported = SURFACE["exports"][name], getattr(framebus, name)
    parameters, words = inspect.signature(exported).parameters, released["parameters"].split()
    positional = [word for word in words if not word.startswith("*")]
    assert name in framebus.__all__
    assert list(parameters)[: len(positional)] == positional
    inspect.signature(exported).bind(**{word.lstrip("*"): None for word in words})  # so no new one is required
    if exported is framebus.Subscriber:
        (exported := framebus.Subscriber("inproc://nobody")).close()
    assert set(released["members"].split()) <= set(dir(exported))


@pytest.mark.parametrize(("parser", "name"), [(parser, name) for parser, names in PARSERS.items() for name in names])
def test_a_bus_message_is_read_and_written_as_before(parser, name):
    released, now = msgpack.unpackb(BUS[name]), msgpack.unpackb(protocol.encode(protocol.decode(parser, BUS[name])))
    if name == "Ready":
        (released,), (now,) = released, now
    assert {key: now[key] for key in released} == released


def test_a_released_decoders_bytes_get_a_result(node, site, bus, listener):
    node("-c", site(gate=0))
    with Peer(bus) as volunteer:
        camera = volunteer.say(BUS["Volunteer"])
    with Peer(bus) as peer:
        peer.join(hello=msgpack.packb(msgpack.unpackb(BUS["Hello"]) | {"revision": camera.revision}))
        fd = memfd.create(peer.layout.size)
        assert protocol.encode(peer.say(BUS["Announce"], fd)) == BUS["Acknowledge"]
        os.close(fd)
        peer.control.send(BUS["Heartbeat"])
        peer.frames.send(BUS["Ready"])
        assert peer.freed().slots == [0]
        assert listener.wait_for_state("gate", "online").decoder == "software"
    assert wait_for(lambda: listener.results("gate"))[0]["file"] == "/clips/gate.mp4"


def test_a_released_decoder_gets_its_slot_back_and_is_disconnected_when_its_model_changes(node, site, slow_model, bus):
    node("-c", site(gate=0))
    with Peer(bus) as volunteer:
        hello = msgpack.unpackb(BUS["Hello"]) | {"revision": volunteer.say(BUS["Volunteer"]).revision}
    with Peer(bus) as peer:
        peer.join(hello=msgpack.packb(hello)).announce()
        peer.frames.send(BUS["Ready"])
        assert peer.freed().slots == [0]
        site(gate={"model": str(slow_model), "fit": "letterbox"})

        def was_disconnected():
            with contextlib.suppress(OSError):
                peer.control.send(BUS["Heartbeat"])
            return select.select([peer.control], [], [], 0.1)[0]

        wait_for(was_disconnected)
        with contextlib.suppress(ConnectionResetError):  # if our last heartbeat was never read
            assert peer.answer() is None  # it would not understand Outdated
    with Peer(bus) as peer:
        assert peer.join(hello=msgpack.packb(hello)).welcome.canvas.fit == "letterbox"


def test_the_library_reads_released_messages():
    for _, topic, payload in PUBLISHED:
        if topic != b"alive/":
            message, released = parse([topic, payload]), msgpack.unpackb(payload)
            plain = {key: value for key, value in released.items() if key != "v" and not isinstance(value, list)}
            assert {key: getattr(message, key) for key in plain} == plain
            assert [item.label for item in getattr(message, "objects", ())] == ["2"] * (topic == b"det/gate/")


def test_topics_keys_routes_and_metrics_are_all_still_served(node, start, decode, listener, listen, tmp_path):
    pytest.importorskip("scipy")
    shapes = "zones: {right: [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}, lines: {door: [[0.5, 0], [0.5, 0.8]]}"
    (tmp_path / "site.yaml").write_text(f"cameras: {{gate: {{source: gate.mp4, {shapes}}}}}")
    ports = {"node": free_port(), "view": free_port()}
    heard = {"node": listen(["det", "status", "preview"], listener.endpoint)}
    heard["tracker"] = listen(["det", "status", "event", "count"])
    infer = node("--previews", "--http", ports["node"])
    options = "-c", "site.yaml", "--publish", heard["tracker"].endpoint, "--snapshots", "pictures"
    start("track", listener.endpoint, *options).wait_for_log("ready")
    start("view", listener.endpoint, "--http", ports["view"]).wait_for_log("open http")
    wait_for(lambda: connections(infer.pid) == 4)
    decode(RELEASED / "gate.mp4", "gate", "--live").wait()
    for each in heard.values():
        each.wait_for_state("gate", "ended")

    kinds = {b"preview": framebus.Preview, b"event": framebus.Event, b"count": framebus.Count}
    for publisher, topic, payload in PUBLISHED:
        kind, released, now = topic.partition(b"/")[0], msgpack.unpackb(payload), heard[publisher]
        if kind == b"det":
            assert_same_shape(now.frames[-1], released)
        elif kind != b"alive":
            messages = now.statuses if kind == b"status" else now.of(kinds[kind])
            assert_same_shape([m.raw for m in messages if m.raw.get("type") == released.get("type")][-1], released)

    for server, routes in SURFACE["routes"].items():
        assert [get(ports[server], route, body=False)[0] for route in routes] == [200] * len(routes)
    served = text_string_to_metric_families(get(ports["node"], "/metrics")[1])
    metrics = {sample.name: " ".join([f.type, *sorted(sample.labels)]) for f in served for sample in f.samples}
    assert SURFACE["metrics"].items() <= metrics.items()


def test_a_family_plug_in_still_loads(analyse, clip, tmp_path):
    shutil.copy(RELEASED / "acme.py", tmp_path)
    families.install_plug_in(tmp_path, acme="acme:Acme")
    model = save(families.acme(), tmp_path / "own.xml")
    assert_own_pixels(analyse("-i", clip(), "-m", model, env={"PYTHONPATH": tmp_path}).results)
