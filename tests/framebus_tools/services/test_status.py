"""What `framebus status`, the view and the bridge make of statuses and frames."""

import logging
import time
from types import SimpleNamespace

import pytest

from framebus_tools.services.status.channel_table import ChannelTable
from framebus_tools.services.status.command import show
from framebus_tools.services.status.load_summary import summarise
from tests.support.scenes import det, status

LOAD = {"id": "a", "bottleneck": "none", "cpus": 2.0, "decoders": 0.3, "node": 0.2, "loop": 0.01, "other": 0.1}
ESTIMATE = {"estimate": {"cameras": 2, "more": 4, "cpus_each": 0.25, "seconds": 60}}


def row_after(*messages):
    table = ChannelTable()
    for message in messages:
        table.note(message)
    (row,) = table.rows()
    return row


def test_a_camera_that_dozes_is_online_with_no_frame():
    row = row_after(status("online", dozing=True))
    assert (row.state, row.dozing) == ("online", True)
    assert not row_after(status("online")).dozing


@pytest.mark.parametrize(("columns", "row"), [(80, "gate 130.2 0.1 29.5 -"), (160, " 130.2/0.1/29.5/- ")])
def test_no_terminal_breaks_the_timings(monkeypatch, capsys, columns, row):
    timed = status("online", channel="gate", timings={"decode": 130.2, "wait": 0.1, "infer": 29.5})
    monkeypatch.setattr("framebus_tools.services.status.command.messages_for", lambda *_: [timed])
    monkeypatch.setattr(logging.getLogger("framebus"), "disabled", False)  # restored afterwards
    for name, value in {"COLUMNS": str(columns), "TTY_COMPATIBLE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    show(SimpleNamespace(silent=[]), once=True)
    assert row in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("unanswered", [0, 12])
def test_unanswered_crops_are_shown_if_there_are_any(monkeypatch, capsys, unanswered):
    heard = [status("online", unanswered=unanswered)]
    monkeypatch.setattr("framebus_tools.services.status.command.messages_for", lambda *_: heard)
    monkeypatch.setattr(logging.getLogger("framebus"), "disabled", False)
    show(SimpleNamespace(silent=[]), once=True)
    assert (f"{unanswered} crops unanswered" in capsys.readouterr().out) == bool(unanswered)


def test_the_frames_that_are_caught_up_do_not_count_as_its_rate():
    now = time.time()
    row = row_after(status("online", dozing=False), *(det(n, [], time=now - 12 + n / 5) for n in range(61)))
    assert row.rate == pytest.approx(5, abs=0.3)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"load": LOAD | ESTIMATE}, "About 4 more such cameras would fit. The average camera took 0.250 CPUs"),
        ({"load": LOAD | ESTIMATE, "dozing": False}, "assumes that they doze as much"),
        ({"load": LOAD | ESTIMATE | {"accelerator": 0.4}}, "busy 40% of the time"),
        ({"load": LOAD | ESTIMATE, "decoder": "vpl"}, "hardware decoder"),
        ({"load": LOAD | {"bottleneck": "reader", "no_estimate": "files"}}, "bottleneck: a slow reader"),
        ({"load": LOAD | {"bottleneck": "a later one", "no_estimate": "files"}}, "No estimate of more cameras: files."),
        ({"load": LOAD | {"cpus": "many"}}, "bottleneck: not known"),
        ({}, "bottleneck: not known"),
    ],
)
def test_the_summary_says_what_it_knows_and_assumes(changes, words):
    assert words in "\n".join(summarise([status("online", **{"decoder": "software"} | changes)]))


@pytest.mark.parametrize("source", [{"node": "replay-1"}, {"origin": "replay-1"}])
def test_a_recorded_load_is_not_summarised(source):
    assert list(summarise([status("online", load=LOAD | ESTIMATE, **source)])) == []


def test_each_node_behind_a_tracker_has_its_own_summary():
    loads = {"gate": "a", "yard": "b", "door": "a"}
    statuses = [status("online", channel=name, load=LOAD | ESTIMATE | {"id": node}) for name, node in loads.items()]
    lines = list(summarise([*statuses, status("offline", channel="roof")]))
    assert [line for line in lines if line.startswith("For")] == ["For gate, door:", "For yard:"]
    assert "do not add" in lines[-1]
