"""A Docker engine of our own, and a base image for it that needs no registry."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.media import ROOT
from tests.support.processes import program, wait_for


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


class Engine:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "DOCKER_CONFIG": str(folder / "config"),
            "DOCKER_BUILDKIT": "0",
        }

    def __call__(self, *arguments, **options):
        return call("docker", *arguments, env=os.environ | self.env, **options)

    def inspect(self, name):
        return json.loads(self("inspect", name))[0]

    def answers(self):
        return subprocess.run(["docker", "info"], env=os.environ | self.env, capture_output=True).returncode == 0

    def make_base(self):
        """Debian, with the wheels in it that pip would download. So the Dockerfile under test is the users' own."""
        root, wheels = self.folder / "root", self.folder / "wheels"
        tools = "hatchling", "scikit-video"
        pip = [sys.executable, "-m", "pip", "download", "-q", "--python-version", "3.11", "--only-binary", ":all:"]
        with subprocess.Popen(
            ["debootstrap", "--variant=minbase", "bookworm", root], stdout=subprocess.DEVNULL
        ) as base:
            call(
                *pip,
                "-c",
                ROOT / "constraints.txt",
                "-d",
                wheels,
                f"{ROOT}[track]",
                *tools,
                env=os.environ | {"PYTHONWARNINGS": ""},
            )
        assert base.returncode == 0
        shutil.move(wheels, root / "wheels")
        with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
            self(
                "import",
                "-c",
                "ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels PATH=/usr/sbin:/usr/bin",
                "-",
                "base",
                stdin=tar.stdout,
            )

    def build(self, tag, *arguments):
        words = [word for argument in ("BASE=base", *arguments) for word in ("--build-arg", argument)]
        self("build", "--network", "host", "-f", ROOT / "compose/Dockerfile", "-t", tag, *words, ROOT)


@pytest.fixture(scope="module")
def docker():
    for name in ("docker", "dockerd", "docker-compose", "debootstrap"):
        program(name)
    if os.geteuid():
        pytest.skip("needs root, to start a Docker engine")
    engine = Engine(folder := Path(tempfile.mkdtemp(prefix="fb-docker", dir="/tmp")))
    # Overlays cannot stack on a container's own, and without them each layer is a whole copy.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6g", "tmpfs", folder], capture_output=True)
    places = "--data-root", folder / "data", "--exec-root", folder / "exec", "--pidfile", folder / "pid"
    hands_off = "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen(["dockerd", *places, "-H", engine.env["DOCKER_HOST"], *hands_off], stderr=log)
    try:
        wait_for(lambda: daemon.poll() is not None or engine.answers(), 60)
        assert daemon.poll() is None, (folder / "log").read_text()
        engine.make_base()
        engine.build("framebus:cpu")
        yield engine
    finally:
        daemon.terminate()
        daemon.wait()
        subprocess.run(["umount", "--lazy", "--recursive", folder], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)
