"""A missing extra's error has a command that works without a clone of the repository."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest

import framebus
from common.errors import UsageError
from framebus_tools.extras import require_extra
from tests.support.media import ROOT


def extras_of(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def advised(error):
    return shlex.split(re.search(r"`pip install (.*?)`", str(error))[1])


@pytest.mark.parametrize("extra", sorted(extras_of(ROOT).keys() - {"dev"}))
def test_a_command_names_the_extras_requirements(extra):
    with pytest.raises(UsageError) as caught:
        require_extra(extra, "no_such_module")
    assert advised(caught.value) == extras_of(ROOT)[extra]


def test_the_library_names_those_of_a_cluster(monkeypatch):
    monkeypatch.setitem(sys.modules, "nats", None)
    with pytest.raises(ValueError, match="the extra `cluster`") as caught:
        framebus.Subscriber("nats://127.0.0.1:1")
    assert advised(caught.value) == extras_of(ROOT / "client")["cluster"] == extras_of(ROOT)["cluster"]


def test_a_folder_with_the_modules_name_is_not_the_extra(monkeypatch, tmp_path):
    (tmp_path / "nats").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "nats", raising=False)
    with pytest.raises(UsageError, match="the extra `cluster`"):
        require_extra("cluster", "nats")
    with pytest.raises(ValueError, match="the extra `cluster`"):
        framebus.Subscriber("nats://127.0.0.1:1")


def test_a_cluster_needs_the_extra_track_only_for_tracking():
    modules = ", ".join(f"framebus_tools.cluster.{each}" for each in ("host", "events.history", "leasing.monitor"))
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['scipy'] = None; import {modules}"], check=True)
