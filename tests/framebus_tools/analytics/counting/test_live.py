import gc
import io
from contextlib import ExitStack

import pytest
from PIL import Image

from framebus import Preview
from framebus_tools.analytics.drawing import Overlay
from tests.support.history import rows
from tests.support.scenes import det, person, status, walk

pytest.importorskip("scipy")

from framebus_tools.analytics.counting.live import open_tracker

SITE = """
cameras:
  gate:
    source: rtsp://gate.example/
    password: ${NOT_SET_FOR_THE_TRACKER}
    zones: {right: [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]}
    lines: {door: [[0.5, 0], [0.5, 0.8]]}
"""
OTHER = {"node": "other", "epoch": "b"}


class Yard:
    """A tracker, with a list in place of its socket."""

    def __init__(self, stack, folder, site=SITE, subscribed=True, **given):
        self.path, self.sent = folder / "site.yaml", []
        self.path.write_text(site)
        self.tracker = stack.enter_context(open_tracker(str(self.path), given, self.publish, subscribed))
        self.tracker.start()

    def publish(self, kind, channel, body):
        self.sent.append((kind, body))

    def take(self, *messages, now=0):
        for message in messages:
            self.tracker.take(message, now)

    def of(self, kind):
        return [body for sent, body in self.sent if sent == kind]

    def counts(self, now=0):
        self.tracker.tick(now)
        return self.of("count")[-1]

    @property
    def told(self):
        return [
            " ".join(body[key] for key in ("type", "direction", "reason") if key in body) for body in self.of("event")
        ]


@pytest.fixture
def make(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **given: Yard(stack, tmp_path, *arguments, **given)


@pytest.fixture
def yard(make):
    return make()


@pytest.mark.parametrize(("node", "origin"), [("another tracker", "its node"), ("replay-1", "replay-1")])
def test_a_status_keeps_its_origin_unless_that_would_hide_a_replay(yard, node, origin):
    yard.take(status("online", node=node, origin="its node"))
    assert [each["origin"] for each in yard.of("status")] == [origin]


def test_frames_events_and_totals(yard):
    yard.take(*walk([*range(400, 700, 10), *range(700, 400, -10)], changes={"recorded": 5.0, "later": "kept"}))
    assert yard.told == ["cross out", "enter", "exit left", "cross in"]
    assert {event["recorded"] for event in yard.of("event")} == {5.0}
    first, second = yard.of("det")[:2]
    assert (first["objects"], len(first["untracked"]), first["later"]) == ([], 1, "kept")
    assert ([item["track_id"] for item in second["objects"]], second["untracked"]) == ([1], [])
    assert yard.counts() == {
        "zones": {"right": {"enter": 1, "exit": 1, "inside": 0, "labels": {"p": {"enter": 1, "exit": 1}}}},
        "lines": {"door": {"in": 1, "out": 1, "labels": {"p": {"in": 1, "out": 1}}}},
    }


def test_an_edit_is_followed_and_a_bad_one_changes_nothing(yard, caplog):
    yard.take(*walk([700] * 3))
    for first, text in enumerate(
        ("cameras: {gate: {zones: {z: [[0, 0]]}}}", "cameras:\n gate:", "cameras: {gate: x}"), 3
    ):
        assert yard.told == ["enter"]
        yard.path.write_text(text)
        yard.tracker.reread_site()
        yard.take(*walk([700], first=first))
    assert (yard.told, "no zones or lines any more" in caplog.text) == (["enter", "exit stopped"], True)


def test_its_own_rejection_of_an_edit_shows_unless_the_node_has_one(yard):
    for text, own in ("cameras:\n gate:", {}), ("cameras:\n gate:", {"rejected_edit": "the node's"}), (SITE, {}):
        yard.path.write_text(text)
        yard.tracker.reread_site()
        yard.take(status("online", **own))
    ours = f"{yard.path}, line 2: a camera needs a source, or zones or lines"
    assert [body.get("rejected_edit") for body in yard.of("status")] == [ours, "the node's", None]


def test_a_new_node_speaks_for_a_camera_once_the_old_one_is_silent(yard):
    yard.take(*walk([700] * 3), status("online"))
    for now in 1, 3:
        yard.take(status("offline", node="restarted", reason=f"at {now}"), now=now)
    assert [body["reason"] for body in yard.of("status")] == ["", "at 3"]


def test_a_removed_camera_has_no_counts_until_it_is_back(yard):
    yard.take(*walk([700] * 3), status("ended", removed=True))
    yard.sent.clear()
    yard.take(*walk([700], first=3), status("ended", removed=True))  # a frame that was with the model
    yard.tracker.tick(0)
    assert yard.of("count") == []
    yard.take(status("starting"))
    assert yard.counts()["zones"]["right"]["enter"] == 1


@pytest.mark.parametrize(
    ("site", "given", "tracked"),
    [
        ("", {}, True),
        ("track_threshold: 0.7\n", {}, False),
        ("track_threshold: 0.7\n", {"track_threshold": 0.5}, True),
        ("    track_threshold: 0.7\n", {"track_threshold": 0.5}, False),
    ],
)
def test_a_cameras_own_threshold_beats_a_flag_which_beats_the_top(make, caplog, site, given, tracked):
    yard = make(SITE + site, **given)
    yard.take(*walk([700] * 200, score=0.6))
    assert (yard.told == ["enter"], "--track-threshold" not in caplog.text) == (tracked, tracked)


def test_classes_that_nothing_has_are_pointed_out(make, caplog):
    yard = make("cameras: {gate: {lines: {door: {points: [[0.5, 0], [0.5, 1]], classes: people}}}}")
    yard.take(*walk([700] * 3, label="person"))
    yard.tracker.stop()
    assert "door counts only people, and so far the objects were: person" in caplog.text


def test_too_low_a_rate_is_in_the_log_and_the_status_beside_the_nodes_warning(yard, caplog):
    yard.take(status("online"), *walk([100, None, 900, None] * 3, fps=1), status("online", warning="its own"))
    before, after = yard.of("status")
    assert "warning" not in before
    assert after["warning"].startswith("its own; the frame rate is too low")
    assert caplog.text.count("raise --fps") == 1


@pytest.mark.parametrize(("state", "reason"), [("ended", "ended"), ("failed", "offline")])
def test_a_channels_end_comes_after_its_exits_and_totals(yard, state, reason):
    yard.take(*walk([700] * 3), status(state))
    assert yard.told == ["enter", f"exit {reason}"]
    assert [kind for kind, _ in yard.sent[-3:]] == ["event", "count", "status"]


def test_an_outage_is_told_as_one_once_the_last_frames_are_in(yard):
    yard.take(*walk([700] * 3), status("offline"), *walk([700], first=3))
    yard.take(status("offline"), now=1)
    yard.take(status("offline"), now=2)
    assert yard.counts(now=2.5)["zones"]["right"]["inside"] == 1
    assert yard.counts(now=3.5)["zones"]["right"]["inside"] == 0
    assert (yard.told, yard.of("event")[-1]["frame"]) == (["enter", "exit offline"], 3)


def test_a_slow_camera_that_is_online_again_keeps_its_tracks(yard):
    yard.take(*walk([700] * 3, fps=0.2), status("offline"), status("online"))
    assert yard.counts(now=5)["zones"]["right"]["inside"] == 1


@pytest.mark.parametrize(("file", "subscribed", "ends"), [(None, False, True), ("f", True, True), ("f", False, False)])
def test_silence_ends_a_channel_unless_it_is_a_file_that_will_go_on(make, file, subscribed, ends):
    yard = make(subscribed=subscribed)
    yard.take(*walk([700] * 3, changes={"file": file}))
    assert [yard.counts(now)["zones"]["right"]["exit"] for now in (29, 31)] == [0, ends]


def test_the_old_nodes_word_does_not_end_a_camera_that_has_moved(yard, caplog):
    yard.take(*walk([700] * 3), status("ended"))
    for frame in walk([700] * 100, first=3, changes=OTHER):
        yard.take(frame, status("ended"))
    assert yard.told == ["enter", "exit ended", "enter"]
    assert (len(yard.of("status")), len(yard.of("det")), caplog.text) == (1, 103, "")


@pytest.mark.parametrize("frames", [10, 100])
def test_no_frame_is_lost_when_a_node_takes_over_from_one_that_died(yard, caplog, frames):
    yard.take(*walk([300] * 3), *walk([450 + 10 * min(n, 9) for n in range(frames)], first=3, changes=OTHER))
    yard.tracker.tick(3)
    assert (yard.told, len(yard.of("det")), caplog.text) == (["cross out"], 3 + frames, "")


@pytest.mark.parametrize(("fps", "skew"), [(25, 0), (25, 60), (25, -60), (0.2, 2.5)])
def test_of_two_nodes_with_one_channel_one_counts_and_it_is_said(yard, caplog, fps, skew):
    xs = range(300, 560, 10)
    for number, frame in enumerate(walk(xs, fps)):
        yard.take(frame, *walk([xs[number]], fps, number, OTHER | {"time": frame.time + skew}))
    yard.take(status("online"), status("online", node="other"))
    assert yard.told == ["cross out"]
    assert caplog.text.count("both have this channel") == 1
    assert ["both have this channel" in body["warning"] for body in yard.of("status")] == [True]


@pytest.mark.parametrize(("file", "missed"), [(None, 5 + 4), ("f", 2 + 5 + 4)])
def test_lost_frames_are_in_the_log_and_beside_the_totals(yard, caplog, file, missed):
    frames = walk([700] * 20, changes={"file": file})
    yard.take(*frames[2:6], *frames[11:16], status("ended", analysed=20))
    assert yard.counts()["missed"] == missed
    assert f"missed {missed} frames" in caplog.text


def test_what_an_earlier_tracker_counted_is_not_missed(make, tmp_path):
    frames = walk([700] * 20, changes={"file": "f"})
    with ExitStack() as stack:
        Yard(stack, tmp_path, state=str(tmp_path)).take(*frames[:12])
    (yard := make(state=str(tmp_path))).take(*frames[15:])
    assert yard.counts()["missed"] == 3


def test_frames_that_are_too_far_apart_to_follow_at_all_get_a_warning(yard, caplog):
    yard.take(*walk([700] * 3, fps=1 / 40))
    assert "raise --fps" in caplog.text


def test_a_camera_that_never_came_up_is_reported_as_not_watched(make, tmp_path):
    make(state=str(tmp_path)).take(status("offline"))
    found = rows(tmp_path, since=0, until=3600)
    assert {(row["name"], row["count"], row["unwatched_seconds"]) for row in found} == {
        ("door", 0, 3600),
        ("right", 0, 3600),
    }


def test_a_stop_empties_the_zones(yard):
    yard.take(*walk([700] * 3))
    yard.tracker.stop()
    assert yard.told == ["enter", "exit stopped"]
    assert yard.sent[-1][1]["zones"]["right"].items() >= {"enter": 1, "exit": 1, "inside": 0}.items()


def test_an_exits_snapshot_shows_where_the_object_was_last_seen(make, tmp_path):
    yard = make(snapshots=str(tmp_path))
    for frame in walk([*range(620, 720, 10), *[None] * 20], 5):
        Image.new("RGB", (400, 200), "red" if frame.objects else "blue").save(jpeg := io.BytesIO(), "JPEG")
        yard.take(Preview(channel="gate", node="n", seq=0, epoch="a", frame=frame.frame, jpeg=jpeg.getvalue()), frame)
    assert yard.told == ["enter", "exit lost"]
    with Image.open(tmp_path / yard.of("event")[-1]["snapshot"]) as picture:
        assert picture.getpixel((20, 20)) == pytest.approx((255, 0, 0), abs=10)


def test_a_snapshot_has_the_frames_mask_and_the_tracks_attributes(make, tmp_path, monkeypatch):
    drawn, yard = [], make(snapshots=str(tmp_path))
    monkeypatch.setattr(Overlay, "boxes", lambda _, frame, objects: drawn.extend(objects))
    Image.new("RGB", (400, 200)).save(jpeg := io.BytesIO(), "JPEG")
    red, mask = {"attributes": {"color": {"label": "red", "score": 1}}}, {"mask": {"size": [1, 1], "counts": [0, 1]}}
    preview = Preview(channel="gate", node="n", seq=0, epoch="a", frame=1, jpeg=jpeg.getvalue())
    yard.take(det(0, [person(700) | red]), preview, det(1, [person(710) | mask]))
    assert [(item.attributes, item.mask.box) for item in drawn] == [({"color": ("red", 1)}, (670, 100, 750, 300))]


def test_memory_is_flat(yard):
    frames = iter(walk([*range(470, 640, 20), *[None] * 6] * 170, 2.5))

    def objects_after(visitors):
        yard.take(*(next(frames) for _ in range(15 * visitors)))
        last_id, yard.sent = yard.of("event")[-1]["track_id"], []
        gc.collect()
        return len(gc.get_objects()), last_id

    (before, _), (after, last_id) = objects_after(20), objects_after(150)
    assert (after - before < 100, last_id) == (True, 170)
