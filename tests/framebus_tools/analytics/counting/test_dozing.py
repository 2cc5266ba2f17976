"""A camera that dozes is counted like one that does not. Its frames are 25 a second, of which 5 are analysed."""

import pytest

from tests.support.history import rows
from tests.support.scenes import det, person, status

pytest.importorskip("scipy")

from framebus_tools.analytics.counting.live import open_tracker

SITE = """
cameras:
  gate:
    source: rtsp://gate.example/
    zones: {bay: {points: [[0.7, 0], [1, 0], [1, 1], [0.7, 1]], dwell_seconds: 30}}
    lines: {door: [[0.3, 0], [0.3, 1]], kerb: [[0.86, 0], [0.86, 1]]}
"""
SECONDS = 130


def car(seconds):
    """It drives in, brakes hard, stands for two minutes, and backs out."""
    x = 200 + 300 * min(seconds, 2) - 300 * max(0, seconds - 122)
    return [person(x, 480, label="car", width=120, height=70)] * (x > 100)


def walker(seconds):
    return [person(50 + 150 * (seconds - 77))] * (77 <= seconds < 81)


def flicker(seconds):
    """What a model makes of noise, in one inference after another."""
    return [person(60 + 170 * (int(seconds) // 12 % 4), 110, 0.75, "bird", 30, 30)] * (
        seconds % 12 == 0 and seconds > 0
    )


def steady(scene):
    return [det(number, scene(number / 25), seq=seq) for seq, number in enumerate(range(0, 25 * SECONDS, 5))]


def dozing(scene, key_interval, busy=((0, 2), (77, 81), (122, 125))):
    """It is awake from the key frame before a change until a second after. Between, the model runs every 10 s."""
    frames, objects, inferred = [], [], 0
    for number in range(0, 25 * SECONDS, 5):
        at = number / 25
        awake = any(start // key_interval * key_interval < at <= end + 1 or at == 0 for start, end in busy)
        if awake or at % key_interval == 0:
            if not (reused := not awake and at - inferred < 10):
                objects, inferred = scene(at), at
            frames.append(det(number, objects, seq=len(frames), reused=reused, dozing=not awake))
    return frames


@pytest.fixture
def count(tmp_path):
    """count(frames) gives what a tracker publishes, by kind. A status and a tick come each second, as they do live."""

    def run(frames, state=None):
        sent = {"det": [], "event": [], "status": [], "count": []}
        (tmp_path / "site.yaml").write_text(SITE)
        given = {"state": str(state)} if state else {}
        with open_tracker(str(tmp_path / "site.yaml"), given, lambda k, _, body: sent[k].append(body), True) as tracker:
            for second in range(SECONDS):
                for frame in frames:
                    if second <= frame.pts < second + 1:
                        tracker.take(frame, second)
                if second:
                    tracker.take(status("online", dozing=any(frame.dozing for frame in frames)), second)
                tracker.tick(second)
        return sent

    return run


def told(sent, *keys):
    return [tuple(event.get(key) for key in keys) for event in sent["event"]]


@pytest.mark.parametrize("key_interval", [1, 2, 4, 12])
def test_a_parked_car_stays_and_a_walker_is_counted_as_at_a_steady_rate(count, key_interval, caplog, tmp_path):
    def scene(seconds):
        return car(seconds) + walker(seconds)

    plain, dozed = count(steady(scene)), count(dozing(scene, key_interval), tmp_path / "state")
    keys = "type", "name", "direction", "reason", "track_id"
    assert told(dozed, *keys) == told(plain, *keys)
    assert [kind for (kind,) in told(dozed, "type")] == ["cross", "enter", "dwell", "cross", "exit", "cross"]
    for (kind, at), (_, plain_at) in zip(told(dozed, "type", "pts"), told(plain, "type", "pts"), strict=True):
        assert plain_at <= at <= plain_at + key_interval * (kind == "dwell")
    assert {body["zones"]["bay"]["inside"] for body in dozed["count"][2:121]} == {1}
    assert dozed["count"][-1] == plain["count"][-1]
    assert "missed" not in dozed["count"][-1]
    parked = [item["box"] for body in dozed["det"] if body["dozing"] for item in body["objects"]]
    assert all(box == pytest.approx(car(9)[0]["box"], abs=2) for box in parked)
    assert not caplog.records
    (watched,) = {row["watched_seconds"] for row in rows(tmp_path / "state")}
    assert watched == pytest.approx(dozed["det"][-1]["pts"], abs=2)


@pytest.mark.parametrize("key_interval", [2, 12])
def test_the_gaps_of_a_doze_are_not_a_low_frame_rate(count, key_interval, caplog):
    sent = count(dozing(flicker, key_interval, busy=[(0, 0)]))
    assert [body for body in sent["status"] if "warning" in body] == []
    assert not caplog.records


def test_a_rival_node_does_not_take_a_camera_that_dozes(count):
    rival = [det(number, [], node="other", epoch="b", seq=number // 5) for number in range(100, 25 * SECONDS, 5)]
    sent = count(sorted(dozing(car, 12) + rival, key=lambda frame: frame.pts))
    assert {body["epoch"] for body in sent["det"]} == {"a"}


def test_a_parked_car_that_is_missed_once_does_not_leap_to_a_false_box(count):
    def scene(seconds):
        return [person(540, 480, 0.4, "car", 120, 70)] if seconds == 24 else car(seconds)

    assert told(count(dozing(scene, 12)), "type", "track_id") == told(count(dozing(car, 12)), "type", "track_id")
