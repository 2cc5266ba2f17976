"""The package, installed away from the checkout. Its dependencies are borrowed from this environment."""

import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib import metadata

import pytest

from tests.support import media
from tests.support.processes import program


@pytest.fixture
def repository(tmp_path):
    git, copy = program("git"), tmp_path / "repository"
    shutil.copytree(media.ROOT, copy, ignore=shutil.ignore_patterns(".*", "node_modules", "__pycache__"))
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "copy"]):
        subprocess.run([git, *words], cwd=copy, check=True, capture_output=True)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_the_reference_command(origin, repository, spawn, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONWARNINGS")  # pip has its own
    command, venv = media.reference_command(), tmp_path / "venv"
    requirement = f"git+file://{repository}"
    if origin == "wheel":
        spawn(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, repository).wait()
        (requirement,) = tmp_path.glob("*-py3-none-any.whl")
        with zipfile.ZipFile(requirement) as wheel:
            assert {"framebus/py.typed", "framebus_tools/services/view/page/index.html"} <= set(wheel.namelist())
    spawn(sys.executable, "-m", "venv", "--without-pip", venv).wait()
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )  # its own .pth files, and so the checkout, stay out
    python = venv / "bin/python"
    spawn(python, "-m", "pip", "install", "--ignore-installed", "--no-deps", "--no-build-isolation", requirement).wait()
    shutil.rmtree(repository)

    assert spawn(python, "-c", "import infer_node; print(infer_node.__file__)").wait().stdout.startswith(str(site))
    results = spawn(venv / "bin/framebus", *command, "--format", "jsonl").wait().results
    assert len(results) == 90
    media.assert_published_boxes(results)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_client_subscribes_with_only_its_two_dependencies(
    origin, repository, spawn, watch, clip, listener, tmp_path
):
    requirement, target = f"git+file://{repository}#subdirectory=client", tmp_path / "target"
    quiet = {"PYTHONWARNINGS": "default"}  # pip has its own
    if origin == "wheel":  # by way of an sdist
        spawn(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, repository / "client", env=quiet).wait()
        (requirement,) = tmp_path.glob("framebus_client-*.whl")
    options = "--no-deps", "--no-build-isolation", "--target", target
    spawn(sys.executable, "-m", "pip", "install", *options, requirement, env=quiet).wait()
    (client,) = metadata.distributions(path=[str(target)])
    assert {file.parts[0] for file in client.files} == {
        "framebus",
        f"framebus_client-{metadata.version('framebus')}.dist-info",
    }
    assert set(client.requires) <= set(metadata.requires("framebus"))

    size = sum(file.locate().stat().st_size for file in client.files)
    for name in (re.match(r"\w+", requirement)[0] for requirement in client.requires if "extra" not in requirement):
        size += sum(file.locate().stat().st_size for file in metadata.files(name))
        for top in {file.parts[0] for file in metadata.files(name)}:
            (target / top).symlink_to(metadata.distribution(name).locate_file(top))
    assert size < 15e6

    watch([clip()], "--live", "--loop")
    code = f"import framebus; print(framebus.Subscriber({listener.endpoint!r}).receive(60).objects[0].label)"
    assert spawn(sys.executable, "-S", "-c", code, env={"PYTHONPATH": target}).wait().stdout == "2\n"
