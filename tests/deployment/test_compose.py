"""The users' Dockerfile and Compose files, on a real engine."""

import json
import os
import re
import shutil
import signal
import time
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from testkit.cameras import free_port
from tests.support.docker import call
from tests.support.media import ROOT, assert_own_pixels
from tests.support.processes import longest_gap, program, wait_for

pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("docker")]

NAMES = ["c0", "c1", "c2", "c3"]


def run_compose(*arguments, **env):
    return call(program("docker-compose"), *arguments, cwd=ROOT / "compose", env=os.environ | env)


@pytest.fixture
def compose(docker, listener):
    def run(*arguments):
        return run_compose(*arguments, **docker.env, **run.env)

    run.env = {
        "PUBLISH_PORT": listener.endpoint.rpartition(":")[2],
    }
    run.env |= {f"{name}_PORT": str(free_port()) for name in ("HTTP", "TRACK", "VIEW", "REPLAY")}
    yield run
    print(run("logs", "--tail", 20))
    run("--profile", "*", "down", "--volumes")


def test_up_shows_detections_with_no_camera_and_no_gpu(compose, docker, detr_cache):
    compose("create", "--no-build")
    models = docker.inspect("framebus_models")["Mountpoint"]  # these containers have no way out to download it
    shutil.copytree(detr_cache / "models", f"{models}/models")
    compose("up", "--detach", "--no-build", "--wait")
    wait_for(lambda: all(word in compose("logs", "subscriber") for word in ("north", "west", "person")), 120)


@pytest.fixture
def own_site(compose, model, clip, tmp_path):
    folder = tmp_path / "site"
    shutil.copytree(model.parent, folder)
    cameras = {name: shutil.copy(clip(index, 100), folder / f"{name}.mp4").name for index, name in enumerate(NAMES)}
    cameras["c0"] = {"source": cameras["c0"], "lines": {"door": [[0.5, 1], [0.5, 0]]}}
    (folder / "site.yaml").write_text(
        json.dumps({"model": model.name, "previews": True, "live": True, "loop": True, "cameras": cameras})
    )
    call("chmod", "-R", "a+rX", folder)
    compose.env["SITE_DIR"] = str(folder)


def test_the_services_run_in_their_profiles_with_encryption(compose, docker, own_site, listen, start, tmp_path):
    start("keygen", key := tmp_path / "site/keys/node").wait()
    call("chmod", "-R", "a+rX", key.parent)
    compose.env |= re.findall(r"^(FRAMEBUS_\w+_KEYS?)=(.*)", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
    keys = {"secret_key": f"{key}.key_secret", "server_key": f"{key}.key"}
    docker.build("framebus:track", "EXTRAS=track")
    compose.env |= {"LISTEN_TO": "tcp://track:5556", "COMPOSE_PROFILES": "track,view,bridge,record"}
    compose.env |= {"FRAMEBUS_TOKEN": "t", "DECODERS": "1"}
    tracked, replayed = (
        listen(["event"], f"tcp://127.0.0.1:{compose.env[f'{n}_PORT']}", **keys) for n in ("TRACK", "REPLAY")
    )
    compose("up", "--detach", "--no-build", "--wait")
    wait_for(lambda: len(tracked.others) > 3, 120)
    page = build_opener(HTTPCookieProcessor())
    with page.open(f"http://127.0.0.1:{compose.env['VIEW_PORT']}/?token=t") as response:
        assert b"<title>framebus" in response.read()
    with page.open(f"http://127.0.0.1:{compose.env['VIEW_PORT']}/stream", timeout=30) as stream:
        assert b"event: picture\n" in stream
    assert "cannot reach the broker" in compose("logs", "bridge")  # it has none here
    compose("up", "--detach", "--no-build", "replay")
    wait_for(lambda: {event.id for event in replayed.others} & {event.id for event in tracked.others}, 90)


def test_decoders_scale_everything_comes_back_and_down_leaves_nothing(compose, docker, listener, own_site):
    def online():
        return [name for name in NAMES if [s for s in listener.history(name)[-1:] if s.state == "online"]]

    def scale(count):
        survivors, began = online(), time.time()
        compose("up", "--detach", "--no-build", "--no-recreate", "--scale", f"decoder={count}")
        wait_for(lambda: len(online()) == count, 60)
        for name in set(survivors) & set(online()):
            results = listener.results(name, began)
            assert longest_gap(results, began, time.time()) < 2
            assert listener.history(name)[-1].reconnects == 0

    for count in (1, 4, 2):
        scale(count)
    assert sorted(listener.history(name)[-1].state for name in NAMES) == ["online"] * 2 + ["unassigned"] * 2
    compose("up", "--detach", "--no-build", "--no-recreate", "--wait", "--scale", "decoder=4")

    containers = [docker.inspect(name) for name in compose("ps", "--quiet").split()]
    for container in containers:
        host = container["HostConfig"]
        assert (container["Config"]["User"], host["CapDrop"], host["ReadonlyRootfs"]) == ("10001", ["ALL"], True)
        assert "host" not in (host["NetworkMode"], host["PidMode"], host["IpcMode"])
        assert {port["HostIp"] for ports in (host["PortBindings"] or {}).values() for port in ports} <= {"127.0.0.1"}

    for service in ("decoder", "node"):
        victim = compose("ps", "--quiet", service).split()[0]
        pid = docker.inspect(victim)["State"]["Pid"]
        assert pid, "it is not running"  # a signal to 0 would kill the tests themselves
        os.kill(pid, signal.SIGKILL)  # `docker kill` would count as meant
        wait_for(lambda victim=victim: docker.inspect(victim)["RestartCount"] == 1)
        for index, name in enumerate(NAMES):
            assert_own_pixels(listener.wait_for_frames(name, 10, 60), index)

    ours = compose("ps", "--quiet", "node", "decoder").split()
    compose("stop")
    assert {docker.inspect(name)["State"]["ExitCode"] for name in ours} == {0}
    compose("down", "--volumes")
    left = docker("ps", "-aq"), docker("volume", "ls", "-q"), docker("network", "ls", "-q", "-f", "type=custom")
    assert left == ("", "", "")


def test_the_nvidia_image_builds_and_names_the_driver(docker):
    docker.build("framebus:nvidia", "GPU=nvidia")
    icd = docker("run", "--rm", "--entrypoint", "cat", "framebus:nvidia", "/etc/OpenCL/vendors/nvidia.icd")
    assert icd == "libnvidia-opencl.so.1\n"


def test_the_overrides_give_the_node_and_the_decoders_a_gpu():
    def services(override):
        merged = run_compose("-f", "compose.yaml", "-f", override, "config", "--format", "json", RENDER_GROUP="107")
        return [json.loads(merged)["services"][name] for name in ("node", "decoder")]

    for service in services("intel.yaml"):
        assert (service["group_add"], "/dev/dri" in str(service["devices"])) == (["107"], True)
    for service in services("nvidia.yaml"):
        assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"
