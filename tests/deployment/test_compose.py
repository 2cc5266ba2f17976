"""The users' Dockerfile and Compose files on a real engine, used as docs/deployment.md says."""

import csv
import getpass
import io
import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from framebus import Event
from tests.support.docker import call, documented
from tests.support.media import assert_own_pixels
from tests.support.processes import NOBODY, get, longest_gap, program, wait_for

pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("docker")]

NAMES = ["c0", "c1", "c2", "c3"]
UP = "up --detach --no-build"


@pytest.fixture
def stack(compose, docker):
    compose.env = docker.env
    yield compose
    print(compose("logs --tail 20"))
    compose("--profile * down --volumes --timeout 0")


@pytest.fixture
def own_site(stack, model, clip):
    """own_site(**cameras) writes site.yaml. The folder has the model, and a clip for each of NAMES."""
    folder = shutil.copytree(model.parent, stack.folder / "site", dirs_exist_ok=True)
    for index, name in enumerate(NAMES):
        shutil.copy(clip(index, 100), folder / f"{name}.mp4")

    def write(**cameras):
        site = {"model": model.name, "previews": True, "live": True, "loop": True, "fps": 12, "cameras": cameras}
        (folder / "site.yaml").write_text(json.dumps(site))
        call("sh", "-ec", documented("chmod") + "\nchmod -R a+rX site", cwd=stack.folder)

    return write


def container(stack, docker, service):
    return docker.inspect(stack(f"ps --quiet {service}").split()[0])


def assert_hardened(container):
    host = container["HostConfig"]
    assert (container["Config"]["User"], host["CapDrop"], host["ReadonlyRootfs"]) == ("10001", ["ALL"], True)
    assert "host" not in (host["NetworkMode"], host["PidMode"], host["IpcMode"])
    assert {port["HostIp"] for ports in (host["PortBindings"] or {}).values() for port in ports} <= {"127.0.0.1"}


def assert_down_leaves_nothing(stack, docker):
    stack("down --volumes")
    left = docker("ps", "-aq"), docker("volume", "ls", "-q"), docker("network", "ls", "-q", "-f", "type=custom")
    assert left == ("", "", "")


def test_up_shows_detections_and_counts_with_no_camera_and_no_gpu(stack, docker, detr_cache, listen):
    stack.set(documented("COMPOSE_PROFILES"))
    stack("create --no-build")
    models = docker.inspect("framebus_models")["Mountpoint"]  # these containers have no way out to download it
    shutil.copytree(detr_cache / "models", f"{models}/models")
    tracked = listen(["event"], stack.endpoint("TRACK"))
    stack(UP)
    wait_for(lambda: "street" in {event.name for event in tracked.others}, 180)
    wait_for(lambda: all(word in stack("logs subscriber") for word in ("north", "west", "person")), 120)
    token = re.search(r"\?token=(\S+)", stack("logs view"))[1]
    with build_opener(HTTPCookieProcessor()).open(f"http://127.0.0.1:{stack.ports['VIEW']}/?token={token}") as page:
        assert b"<title>framebus" in page.read()


def test_the_services_run_with_encryption_and_the_history_outlasts_the_tracker(
    stack, docker, own_site, listen, start, spawn, bus
):
    start("keygen", key := stack.folder / "site/keys/node").wait()
    keys = {"secret_key": f"{key}.key_secret", "server_key": f"{key}.key"}
    own_site(gate={"source": "c0.mp4", "lines": {"door": [[0.5, 1], [0.5, 0]]}})
    stack.set(documented("FRAMEBUS_SECRET_KEY"), documented("BRIDGE_OPTIONS"))
    stack.set("DECODERS=1", "FRAMEBUS_TOKEN=t", "FRAMEBUS_BROKER=127.0.0.1", "RECORD_OPTIONS=--from tcp://track:5556")
    tracked, replayed = (listen(["event"], stack.endpoint(name), **keys) for name in ("TRACK", "REPLAY"))
    stack(UP)

    # The broker joins the bridge's network namespace, so that it needs only loopback.
    call(program("mosquitto_passwd"), "-b", "-c", bus / "logins", "framebus", "pa$$word #1")
    listeners = f"listener 1883 127.0.0.1\nlistener 0 {bus}/mqtt"
    (bus / "mosquitto.conf").write_text(f"{listeners}\npassword_file {bus}/logins\nuser {getpass.getuser()}\n")
    beside_bridge = "nsenter", "--net", "--target", container(stack, docker, "bridge")["State"]["Pid"]
    spawn(*beside_bridge, program("mosquitto"), "-c", bus / "mosquitto.conf").wait_for_log("running")
    login = "--unix", bus / "mqtt", "-u", "framebus", "-P", "pa$$word #1"
    mqtt = spawn(program("mosquitto_sub"), *login, "-t", "#", "-F", "%t %x")
    topics = "framebus/gate/event ", "framebus/gate/count ", "framebus/gate/snapshot ffd8", "homeassistant/"
    wait_for(lambda: all(topic in mqtt.stdout for topic in topics), 120)
    assert "framebus/gate/det " not in mqtt.stdout

    browser = build_opener(HTTPCookieProcessor())

    def fetch(path):
        with browser.open(f"http://127.0.0.1:{stack.ports['VIEW']}/{path}", timeout=30) as response:
            return response.read()

    event = wait_for(lambda: [each for each in tracked.of(Event) if each.snapshot])[0]
    wait_for(lambda: get(stack.ports["VIEW"], "/")[0] == 401)
    assert b"<title>framebus" in fetch("?token=t")
    with browser.open(f"http://127.0.0.1:{stack.ports['VIEW']}/stream", timeout=30) as stream:
        assert any(b'"door"' in line and b'"in"' in line for line in stream)
    assert b"<title>" in fetch("history")
    assert fetch(f"snapshots/{event.snapshot}").startswith(b"\xff\xd8")

    def assert_history(offset, options=""):
        heard = len(tracked.others)
        assert event.id.encode() in fetch("history/content")
        command = documented("run --rm report").splitlines()[1].partition(" >")[0]
        rows = list(csv.DictReader(io.StringIO(stack(command.replace("--rm", f"--rm {options}")))))
        assert {row["start"][10:] for row in rows} == {f"T00:00:00{offset}"}
        assert sum(int(row["count"]) for row in rows) >= heard

    assert_history("+05:30", "--volume /usr/share/zoneinfo/Asia/Kolkata:/etc/host-localtime:ro")  # as such a host's
    stack("stop --timeout 0 track")  # killed, so its last events are only in the write-ahead log
    stack.set("TZ=Asia/Tokyo")
    assert_history("+09:00")

    stack.set("COMPOSE_PROFILES=replay")
    stack(UP)
    wait_for(lambda: {each.id for each in replayed.others} & {each.id for each in tracked.others}, 90)
    stack("down view")
    assert {"view", "bridge", "node"} & set(stack("ps --services").split()) == {"bridge", "node"}


def test_check_needs_nothing_running_and_a_new_password_needs_no_restart(stack, docker, own_site, listen):
    listener, password = listen(["det", "status"], stack.endpoint("PUBLISH")), stack.folder / "secrets/passwords/gate"
    gate = {"source": "http://node:8000/c1.mp4", "user": "admin", "password_file": "/etc/passwords/gate"}
    yard = {"source": "${YARD}"}
    (stack.folder / "secrets.env").write_text("YARD=c0.mp4\n")
    shutil.copy(Path(__file__).with_name("password_camera.py"), stack.folder / "site")
    own_site(yard=yard, gate=gate | {"fsp": 5})
    check = documented("run --rm check").splitlines()[0].strip()
    faults = stack(check.removesuffix("--connect"), status=2)
    assert re.findall(r"cameras\.\S+", faults) == ["cameras.gate.fsp", "cameras.gate.password_file"]

    own_site(yard=yard)
    stack.set("DECODERS=1", "DECODERS_EACH=2")
    stack(UP)
    stack("exec --detach node python /etc/framebus/password_camera.py 'pa$$ #\"word'")
    listener.wait_for_frames("yard", seconds=120)
    password.touch(0o600)
    password.write_bytes(b"old\r\n")
    own_site(yard=yard, gate=gate)
    wait_for(lambda: [status for status in listener.history("gate") if "401" in (status.reason or "")], 60)
    password.write_bytes(b'pa$$ #"word\r\n')
    assert_own_pixels(listener.wait_for_frames("gate", seconds=60), 1)
    assert len({status.node for status in listener.statuses}) == 1
    assert listener.history("yard")[-1].reconnects == 0
    assert "gate: h264" in stack(check)

    def is_readable(path):
        return not subprocess.run(["test", "-r", path], cwd=stack.folder, user=NOBODY, group=NOBODY).returncode

    assert (is_readable("site/site.yaml"), is_readable("secrets/passwords/gate")) == (True, False)


def test_decoders_scale_everything_comes_back_and_down_leaves_nothing(stack, docker, own_site, listen):
    own_site(**{name: f"{name}.mp4" for name in NAMES})
    listener = listen(["det", "status"], stack.endpoint("PUBLISH"))

    def online():
        return [name for name in NAMES if [s for s in listener.history(name)[-1:] if s.state == "online"]]

    def scale(count):
        survivors, began = online(), time.time()
        stack.set(f"DECODERS={count}")
        stack(UP)
        wait_for(lambda: len(online()) == count, 60)
        for name in set(survivors) & set(online()):
            results = listener.results(name, began)
            assert longest_gap(results, began, time.time()) < 2
            assert listener.history(name)[-1].reconnects == 0

    for count in (1, 4, 2):
        scale(count)
    assert sorted(listener.history(name)[-1].state for name in NAMES) == ["online"] * 2 + ["unassigned"] * 2
    scale(4)
    before = stack("ps --quiet").split()
    stack.set("COMPOSE_PROFILES=tools")
    stack(f"{UP} --wait")
    assert sorted(stack("ps --all --quiet").split()) == sorted(before)

    for each in map(docker.inspect, before):
        assert_hardened(each)

    for service in ("decoder", "node"):
        victim = container(stack, docker, service)
        assert victim["State"]["Pid"], "it is not running"  # a signal to 0 would kill the tests themselves
        os.kill(victim["State"]["Pid"], signal.SIGKILL)  # `docker kill` would count as meant
        wait_for(lambda victim=victim: docker.inspect(victim["Id"])["RestartCount"] == 1)
        for index, name in enumerate(NAMES):
            assert_own_pixels(listener.wait_for_frames(name, 10, 60), index)

    ours = stack("ps --quiet node decoder").split()
    stack("stop")
    assert {docker.inspect(name)["State"]["ExitCode"] for name in ours} == {0}
    assert_down_leaves_nothing(stack, docker)


def test_a_clusters_hosts_cover_for_each_other_and_its_counts_outlast_them(stack, docker, own_site, listen):
    docker.build("framebus-nats", file="nats.Dockerfile")
    own_site(**{name: {"source": f"{name}.mp4", "lines": {"door": [[0.5, 1], [0.5, 0]]}} for name in NAMES})
    stack.set(documented("COMPOSE_FILE=cluster.yaml"), "FRAMEBUS_TOKEN=t")
    status, report = (line.partition("#")[0] for line in documented("run --rm status").splitlines()[-2:])
    stack(UP)
    listener = listen(["det", "event"], f"nats://127.0.0.1:{stack.ports['NATS']}")

    def wait_for_shares(*counts):
        """The ready hosts' containers, once they have that many cameras, and each camera gives results."""

        def hosts():
            rows = re.findall(r"^(\w{12}) +ready .*?((?: c\d)*) *$", stack(status), re.MULTILINE)
            shares = {host: cameras.split() for host, cameras in rows}
            return tuple(sorted(map(len, shares.values()))) == counts and shares

        shares = wait_for(hosts, 90)
        assert sorted(name for cameras in shares.values() for name in cameras) == NAMES
        for name in NAMES:
            listener.wait_for_frames(name)
        return list(shares)

    wait_for(lambda: {event.channel for event in listener.of(Event)} == set(NAMES), 120)
    killed, stopped, last = wait_for_shares(1, 1, 2)
    for each in map(docker.inspect, stack("ps --quiet").split()):
        assert_hardened(each)
    docker("kill", killed)
    assert set(wait_for_shares(2, 2)) == {stopped, last}
    began = time.time()
    docker("stop", stopped)
    assert "let go of" in stack(f"logs --since {began} host")
    assert docker.inspect(stopped)["State"]["ExitCode"] == 0
    assert wait_for_shares(4) == [last]

    browser, page = build_opener(HTTPCookieProcessor()), f"http://127.0.0.1:{stack.ports['VIEW']}"
    with browser.open(f"{page}/?token=t", timeout=30), browser.open(f"{page}/history/content", timeout=30) as history:
        content = history.read().decode()
    assert [event for event in listener.of(Event) if event.id in content]

    heard = Counter(event.channel for event in listener.of(Event))
    ours = stack("ps --quiet").split()
    stack("stop")
    assert {docker.inspect(name)["State"]["ExitCode"] for name in ours} == {0}
    stack(f"{UP} --force-recreate nats")
    counted = Counter()
    for row in json.loads(stack(f"{report} --format json")):
        counted[row["channel"]] += row["count"]
    assert counted >= heard
    assert_down_leaves_nothing(stack, docker)


def test_the_nvidia_image_builds_and_names_the_driver_and_has_no_secrets(docker):
    docker.build("framebus:nvidia", "GPU=nvidia")
    script = "cat /etc/OpenCL/vendors/nvidia.icd && test -d /src/framebus && test ! -e /src/compose/secrets"
    assert docker("run", "--rm", "--entrypoint", "sh", "framebus:nvidia", "-c", script) == "libnvidia-opencl.so.1\n"
