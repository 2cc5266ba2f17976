"""Which states a channel shows, for what its decoders and `framebus run` tell the node."""

from itertools import groupby
from types import SimpleNamespace

import pytest

from common.bus.protocol import Counters, Heartbeat
from common.sanitize import for_publishing
from infer_node.bus.channels import Channels
from infer_node.notices import Outcome
from infer_node.stage.stage import Analysis

IMPORTER = SimpleNamespace(memory=SimpleNamespace(kind="memfd"))
ANALYSIS = Analysis(SimpleNamespace(importer=IMPORTER, network=SimpleNamespace(name="model"), warning=""), None, None)


def play(steps, launched):
    """The statuses of channel `a`. A step that is a state is a heartbeat."""
    said = []
    channels = Channels(lambda channel: said.append(f"{channel.state}: {channel.reason}".rstrip(": ")), launched)
    actions = {
        "edit": lambda: channels.configure("a", ANALYSIS, reopen=True),
        "remove": lambda: channels.unconfigure("a"),
        "join": lambda: channels.claim("a", ANALYSIS),
        "leave": lambda: channels.release(channels["a"], "left"),
        "give-up": lambda: channels.conclude(Outcome("a", "failed", "given up", "", stays=True), ANALYSIS),
        "stop": channels.stop,
        "second": lambda: channels.repeat(None),
    }
    for step in steps.split():
        if step in actions:
            actions[step]()
        else:
            channels.update(channels["a"], Heartbeat(step, "why" * (step == "failed"), "", Counters()))
    return said


@pytest.mark.parametrize(
    ("launched", "steps", "states"),
    [
        (False, "edit join failed leave join starting failed leave", ["starting", "failed: why"]),
        (False, "edit join failed leave join starting online", ["starting", "failed: why", "online"]),
        (False, "join failed leave join", ["starting", "failed: why", "starting"]),
        (False, "edit join leave join", ["starting", "unassigned: left", "starting"]),
        (False, "edit join stop leave", ["starting", "offline: left"]),
        (False, "edit stop", ["offline: the node stopped"]),
        (False, "edit join ended leave stop", ["starting", "ended"]),
        (True, "edit second", ["starting: it waits for its decoder"]),
        (True, "edit give-up second join starting leave", ["failed: given up"]),
        (True, "edit join leave join starting leave give-up", ["starting", "offline: left", "failed: given up"]),
        (True, "edit join give-up online leave", ["starting", "online", "failed: given up"]),
        (True, "edit join give-up remove leave", ["starting", "ended: it was removed from the configuration"]),
        (
            True,
            "edit join ended edit leave",
            ["starting", "ended", "starting: it waits for its decoder", "offline: left"],
        ),
    ],
)
def test_states(launched, steps, states):
    assert [state for state, _ in groupby(play(steps, launched))] == states


@pytest.mark.parametrize(
    ("steps", "stays"),
    [("edit join ended leave", True), ("give-up", True), ("join ended leave", False), ("edit remove", False)],
)
def test_only_a_channel_that_nobody_expects_is_forgotten(steps, stays):
    assert len(play(steps + " second" * 100, True)) - len(play(steps, True)) == (100 if stays else 60)


def test_the_newest_edit_decides_whichever_verdict_comes_last():
    shown = []
    channels = Channels(lambda channel: shown.append(channel.node.rejected_edit))
    channels.configure("a", ANALYSIS, reopen=True)
    for serial, complaint in (2, "a typo"), (1, ""), (4, ""), (3, "a slow model"):
        channels.judge_edit(serial, complaint)
        channels.repeat(None)
    assert shown == ["a typo", "a typo", "", ""]


@pytest.mark.parametrize(
    ("error", "published"),
    [
        ("no model /site/rtsp://gate.example/a here", "no model <an address> here"),
        ("no class …@gate.example", "no class <an address>"),
        ("line 3: those start like rtsp://", "line 3: those start like rtsp://"),
        ("/caf\udce9/site.yaml\n", "/caf\\udce9/site.yaml\\n"),
        ("x" * 5000, "x" * 1000),
    ],
    ids=range(5),
)
def test_a_rejection_is_fit_to_publish(error, published):
    assert for_publishing(error) == published
