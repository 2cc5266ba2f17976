import os

import pytest

from common.errors import FramebusError
from common.gpu import render_nodes
from tests.support.processes import NOBODY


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
