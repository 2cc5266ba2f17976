import gc
import os
import random

import msgpack
import pytest
from framebus_tools.analytics.totals import open_totals
from PIL import Image

from framebus import Count, Event
from framebus.messages import parse
from framebus_tools.settings import TrackSettings
from tests.support.media import data
from tests.support.processes import connections, wait_for

pytest.importorskip("trackers")

from framebus_tools.services.track import Tracker
from testkit import mot

SITE = """
cameras:
  gate:
    source: rtsp://gate.example/
    password: ${NOT_SET_FOR_THE_TRACKER}
    zones: {right: [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}
    lines: {door: [[0.5, 0], [0.5, 0.8]]}
"""


class Yard:
    """A tracker, with a list in place of its socket. Its frames are 1000×500."""

    def __init__(self, folder, totals):
        self.path, self.sent, self.frame = folder / "site.yaml", [], 0
        self.path.write_text(SITE)
        self.tracker = Tracker(TrackSettings(config=str(self.path)), self, totals)

    def publish(self, kind, channel, body):
        self.sent.append((kind, body))

    def walk(self, xs, y=300, step=1, epoch="a", score=0.9):
        """Someone 80 wide, with their feet at each x in turn. None is nobody."""
        for x in xs:
            objects = (
                []
                if x is None
                else [{"box": [x - 40, y - 200, x + 40, y], "score": score, "class_id": 0, "label": "p"}]
            )
            self.frame += step
            head = {"v": 1, "channel": "gate", "node": "n", "seq": 0, "epoch": epoch, "frame": self.frame, "time": 1.0}
            body = head | {"pts": self.frame / 25, "width": 1000, "height": 500, "objects": objects}
            self.tracker.take(parse([b"det/gate/", msgpack.packb(body)]))

    @property
    def events(self):
        return [(body["type"], body.get("direction")) for kind, body in self.sent if kind == "event"]

    @property
    def ids(self):
        return {item["track_id"] for kind, body in self.sent if kind == "det" for item in body["objects"]}


@pytest.fixture
def yard(tmp_path):
    with open_totals(None) as totals:
        yield Yard(tmp_path, totals)


def test_there_and_back_and_the_totals(yard):
    yard.walk([*range(400, 700, 10), *range(700, 400, -10)])
    assert yard.events == [("cross", "out"), ("enter", None), ("exit", None), ("cross", "in")]
    assert [body["dwell"] for _, body in yard.sent if "dwell" in body] == [pytest.approx(0.8, abs=0.1)]
    yard.tracker.tick([])
    assert yard.sent[-1][1] == {
        "zones": {"right": {"enter": 1, "exit": 1, "inside": 0, "labels": {"p": {"enter": 1, "exit": 1}}}},
        "lines": {"door": {"in": 1, "out": 1, "labels": {"p": {"in": 1, "out": 1}}}},
    }


def test_jitter_on_a_line_or_an_edge_counts_once(yard):
    dice = random.Random(1)
    yard.walk([*range(450, 500, 10), *(500 + dice.uniform(-8, 8) for _ in range(200)), *range(510, 600, 10)])
    yard.walk([600 + dice.uniform(-8, 8) for _ in range(200)])
    assert yard.events == [("cross", "out"), ("enter", None)]


def test_passing_beyond_a_lines_end_is_no_crossing_and_the_frames_edge_is_in_a_zone(yard):
    yard.walk(range(400, 700, 10), y=500)
    assert yard.events == [("enter", None)]


@pytest.mark.parametrize("step", [5, 25, 60])
def test_skipped_frames_keep_the_track(yard, step):
    yard.walk([430, 455, 480, None, 530, 555], step=step)
    assert (yard.events, yard.ids) == ([("cross", "out")], {1})


def test_a_restarted_camera_starts_afresh_and_repeats_count_for_nothing(yard):
    yard.walk([700] * 5)
    yard.frame -= 3
    yard.walk([300] * 3)
    yard.frame = 0
    yard.walk([300] * 3, epoch="b")
    assert (yard.events, yard.ids) == ([("enter", None), ("exit", None)], {1, 2})


def test_one_who_vanishes_leaves_and_a_weak_object_is_kept_apart(yard, caplog):
    yard.walk([700] * 5 + [None] * 40)
    yard.walk([700] * 200, score=0.55)
    assert "--track-threshold" in caplog.text
    assert yard.events == [("enter", None), ("exit", None)]
    assert (yard.sent[-1][1]["objects"], len(yard.sent[-1][1]["untracked"])) == ([], 1)


def test_an_edit_moves_a_line_without_a_crossing_and_a_bad_one_changes_nothing(yard):
    yard.walk([700] * 3)
    for text in ("cameras: {gate: {zones: {z: [[0, 0]]}}}", "cameras: {gate: {lines: {door: [[0.9, 0], [0.9, 1]]}}}"):
        assert yard.events == [("enter", None)]
        yard.path.write_text(text)
        for _ in range(2):
            yard.tracker.tick([])
        yard.walk([700] * 3)
    assert yard.events == [("enter", None), ("exit", None)]


def test_memory_is_flat(yard):
    def objects_after(visitors):
        for _ in range(visitors):
            yard.walk([*range(470, 640, 20), None, None, None], step=10)
        seen, yard.sent = yard.ids, []
        gc.collect()
        return len(gc.get_objects()), max(seen)

    (before, _), (after, last_id) = objects_after(20), objects_after(150)
    assert (after - before < 100, last_id) == (True, 170)


def test_it_reaches_sorts_published_score():
    assert mot.score(data("mot/TUD-Campus"))["mota"] >= 0.627


def test_totals_survive_a_kill_and_snapshots_keep_to_their_quota(node, decode, start, clip, listener, listen, tmp_path):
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

    assert "another tracker" in start(*command).wait(1).log
    tracker.kill()
    start(*command)
    after = wait_for(lambda: [count for count in out.of(Count) if count.node != before.node], 60)[0]
    assert (after.lines, after.zones) == (before.lines, before.zones)
