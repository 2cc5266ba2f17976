import os

import pytest
import zmq
from PIL import Image

from common.publish.publisher import Publisher
from framebus import Count, Event
from tests.support.processes import connections, wait_for
from tests.support.scenes import walk

pytest.importorskip("scipy")

SITE = """
cameras:
  gate:
    source: rtsp://gate.example/
    zones: {right: [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}
    lines: {door: [[0.5, 0], [0.5, 0.8]]}
"""


def test_entries_less_exits_are_those_inside_across_a_kill_and_a_stop(start, listen, bus, tmp_path):
    (tmp_path / "site.yaml").write_text(SITE)
    out = listen(["event", "count"])
    with zmq.Context() as context, Publisher(context, f"ipc://{bus}/in") as node:
        for entries, end in enumerate(("kill", "terminate"), 1):
            tracker = start(
                "track", f"ipc://{bus}/in", "--publish", out.endpoint, "-c", "site.yaml", "--state", "state"
            )
            tracker.wait_for_log("ready")
            wait_for(lambda: node.read_subscriptions() or b"det/" in node.subscriptions)
            wait_for(lambda pid=tracker.pid: connections(pid))
            node.publish("det", "bad", {**walk([700])[0].raw, "objects": [{"box": [float("nan")] * 4}]})
            for frame in walk([700] * 3, first=3 * entries):
                node.publish("det", "gate", frame.raw)
            wait_for(lambda n=entries: [count for count in out.of(Count) if count.zones["right"]["enter"] == n])
            assert out.of(Count)[-1].zones["right"].items() >= {"exit": entries - 1, "inside": 1}.items()
            getattr(tracker.popen, end)()
            tracker.wait(-9 if end == "kill" else 0)
            wait_for(lambda: node.read_subscriptions() or not node.subscriptions)
    wait_for(lambda: out.of(Count)[-1].zones["right"]["exit"] == 2)
    assert [(event.type, event.reason) for event in out.of(Event)] == [("enter", None), ("exit", "stopped")] * 2
    assert "a message is left out" in tracker.log


def test_totals_survive_a_kill_and_snapshots_keep_to_their_quota(
    node, decode, start, clip, listener, listen, bus, tmp_path
):
    (tmp_path / "site.yaml").write_text(SITE)
    (pictures := tmp_path / "pictures").mkdir()
    (pictures / "mine.jpg").write_bytes(bytes(200_000))
    out, infer = listen(["det", "status", "event", "count"]), node("--previews")
    options = "-c", "site.yaml", "--state", "state", "--snapshots", pictures, "--snapshots-mb", 0.1
    command = "track", "--from", listener.endpoint, "--publish", out.endpoint, *options
    tracker = start(*command).wait_for_log("ready")
    wait_for(lambda: connections(infer.pid) == connections(tracker.pid) == 2)
    decode(clip(2, 500), "gate").wait()
    out.wait_for_state("gate", "ended")
    before, events = out.of(Count)[-1], out.of(Event)
    assert before.lines["door"]["out"] == before.zones["right"]["exit"] == 20
    assert len({event.id for event in events}) == len(events) == 60
    assert all(event.snapshot for event in events)
    kept = sorted(set(os.listdir(pictures)) - {"mine.jpg"})
    assert 50_000 < sum((pictures / name).stat().st_size for name in kept) <= 100_000
    assert set(kept) == {event.snapshot for event in events[-len(kept) :]}
    assert len(kept) < 60 < (pictures / "mine.jpg").stat().st_size
    with Image.open(pictures / kept[-1]) as picture:
        assert picture.size == (320, 240)

    assert "another tracker" in start(*command, "--publish", f"ipc://{bus}/second").wait(1).log
    tracker.kill()
    start(*command)
    after = wait_for(lambda: [count for count in out.of(Count) if count.node != before.node], 60)[0]
    assert (after.lines, after.zones) == (before.lines, before.zones)
