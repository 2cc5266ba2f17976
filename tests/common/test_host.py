"""The bus directory, render nodes and processes apart."""

import os
import signal
import time

import pytest

from common.bus.directory import Bus
from common.errors import FramebusError, UsageError
from common.gpu import render_nodes
from common.process.backoff import Backoff
from common.process.isolated import call_isolated

NOBODY = 65534


def test_a_new_bus_is_private(bus):
    assert Bus(str(bus / "new")).directory.stat().st_mode & 0o777 == 0o700


def test_a_bus_that_everyone_can_write_to_is_refused(bus, start, clip):
    bus.chmod(0o1777)
    assert "everyone can write" in start("decode", "-i", clip(), "--channel", "a", "--bus", bus).wait(2).log


def test_another_users_bus_is_refused(bus):
    if os.geteuid() == 0:
        os.chown(bus, NOBODY, NOBODY)
    with pytest.raises(UsageError, match="belongs to user"):
        Bus(str(bus) if os.geteuid() == 0 else "/usr")


def test_an_unreadable_render_node_is_named_with_its_group_and_the_fix(bus):
    (node := bus / "renderD128").touch(0)
    bus.chmod(0o755)
    group, user = node.stat().st_gid, os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        with pytest.raises(FramebusError, match=rf"renderD128, which belongs to group {group}.*--group-add {group}"):
            render_nodes.open_render_node(str(node))
    finally:
        os.seteuid(user)


def test_of_several_gpus_the_one_in_the_right_slot_is_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(render_nodes, "DEVICES", tmp_path)
    monkeypatch.setattr(render_nodes, "SYSFS", tmp_path)
    for number, vendor in enumerate(["0x10de", "0x8086", "0x8086"]):
        (device := tmp_path / f"renderD{128 + number}/device").mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "uevent").write_text(f"PCI_SLOT_NAME=0000:0{number}:00.0\n")
    assert render_nodes.intel_render_node().endswith("renderD129")
    assert render_nodes.intel_render_node("0000:02:00.0").endswith("renderD130")
    with pytest.raises(FramebusError, match=r"at 0000:00:00\.0"):
        render_nodes.intel_render_node("0000:00:00.0")


def test_a_call_apart_may_crash_or_hang():
    assert call_isolated(30, divmod, 7, 2) == (3, 1)
    with pytest.raises(FramebusError, match="crashed: Killed"):
        call_isolated(30, signal.raise_signal, signal.SIGKILL)
    with pytest.raises(FramebusError, match="hung"):
        call_isolated(0.3, time.sleep, 60)


def test_back_off_grows_to_a_cap_with_jitter():
    backoff = Backoff(first=0.25, cap=2)
    pauses = [backoff.next_pause() for _ in range(2000)]
    assert pauses[0] <= 0.25
    assert 1 <= min(pauses[3:]) < max(pauses) <= 2
