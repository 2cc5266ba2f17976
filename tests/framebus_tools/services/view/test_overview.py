"""What the view tells the page of each channel, as time passes."""

import pytest

from framebus.checks import checked_message
from framebus_tools.services.status.channel_table import FORGET_SECONDS, MAX_PAST_FILES
from framebus_tools.services.view.overview import Overview, without_source
from framebus_tools.site.rules import SiteRules
from framebus_tools.site.shapes import Rules
from tests.support.scenes import det, status

COUNT = checked_message("count", {"channel": "gate", "node": "t", "seq": 0, "zones": {}, "lines": {"a": {"in": 1}}})


class Timeline:
    def __init__(self, is_ours=lambda _: True):
        self.now = 0.0
        self.overview = Overview(is_ours, clock=lambda: self.now)

    def hear(self, *messages, seconds=0):
        """They come at once, and then every second. A function gives a message for each second."""
        for second in range(seconds + 1):
            self.now += bool(second)
            for message in messages:
                if message := message(int(self.now)) if callable(message) else message:
                    self.overview.note(message)
        return self

    @property
    def channels(self):
        return {channel["name"]: channel for channel in self.overview.summary([])["channels"]}

    def gate(self, *keys):
        return tuple(self.channels["gate"][key] for key in keys)


def every(seconds):
    return lambda now: now % seconds == 0 and det(now, [])


def site_of(*cameras):
    return SiteRules(dict.fromkeys(cameras, Rules()))


@pytest.mark.parametrize(
    ("told", "shown"),
    [("online", "silent"), ("offline", "silent"), ("starting", "silent"), ("ended", "ended"), ("failed", "failed")],
)
def test_a_channel_stays_when_its_node_has_gone(told, shown):
    timeline = Timeline().hear(status(told, reason="why")).hear(seconds=3600)
    assert timeline.gate("state", "reason", "heard_ago") == (shown, "why", 3600)
    timeline.now += FORGET_SECONDS
    assert timeline.channels == {}


@pytest.mark.parametrize(
    ("interval", "dozing", "patience"), [(1, None, 5), (20, None, 50), (1, True, 15), (1, False, 15)]
)
def test_results_are_overdue_by_the_channels_own_pace(interval, dozing, patience):
    online = status("online", dozing=dozing)
    timeline = Timeline().hear(online, every(interval), seconds=100)
    assert timeline.hear(online, seconds=patience).gate("state", "patience") == ("online", patience)
    assert timeline.hear(online, seconds=1).gate("state", "result_ago") == ("stalled", patience + 1)
    assert timeline.hear(det(1000, [])).gate("state") == ("online",)


def test_a_slow_camera_has_a_steady_rate():
    timeline = Timeline().hear(status("online"), every(5), seconds=20)
    assert {timeline.hear(status("online"), seconds=1).gate("rate") for _ in range(4)} == {(0.2,)}


def test_a_channel_that_never_gives_a_result_is_not_online_for_long():
    assert Timeline().hear(status("online"), seconds=31).gate("state", "result_ago") == ("stalled", None)


def test_a_camera_that_is_back_gets_time_for_its_first_result():
    timeline = Timeline().hear(status("online"), every(1), seconds=9).hear(status("offline"), seconds=100)
    assert timeline.hear(status("online"), seconds=2).gate("state") == ("online",)


def test_a_tracker_that_is_catching_up_does_not_hide_that_results_have_stopped():
    timeline = Timeline().hear(status("online"), every(1), seconds=20)
    timeline.hear(status("online"), lambda now: det(now - 20, [], node="t", untracked=[]), seconds=6)
    assert timeline.gate("state") == ("stalled",)


def test_the_state_is_the_nodes_and_the_warning_also_the_trackers():
    late = status("online", node="t", origin="n", warning="too slow", rejected_edit="no")
    timeline = Timeline()
    for messages in ([status("offline"), late], [late, status("offline")]):
        state, details = timeline.hear(*messages).gate("state", "status")
        assert (state, details["warning"]) == ("offline", "too slow")
        assert timeline.overview.summary([])["rejected_edits"] == ["no"]
    assert timeline.hear(seconds=4).overview.summary([])["rejected_edits"] == []


def test_a_camera_that_has_moved_to_another_node_is_online():
    timeline = Timeline().hear(status("online", node="new"), status("ended", removed=True), every(1), seconds=9)
    assert timeline.gate("state") == ("online",)


def test_a_removed_camera_goes_whoever_tells_of_it():
    assert Timeline().hear(status("ended", removed=True)).hear(seconds=4).channels == {}
    timeline = Timeline().hear(status("online")).hear(seconds=4)
    for cameras in (["gate", "yard"], ["yard"]):
        timeline.overview.set_site(site_of(*cameras))
        assert list(timeline.channels) == cameras


def test_the_sites_cameras_are_missed_if_they_should_be_here():
    timeline = Timeline(lambda camera: camera != "elsewhere")
    timeline.overview.set_site(site_of("cam10", "cam2", "elsewhere", "front door", "rtsp://a:b@c"))
    assert [(name, each["state"]) for name, each in timeline.channels.items()] == [
        ("cam2", "silent"),
        ("cam10", "silent"),
    ]


def test_an_archives_ended_files_push_out_only_each_other():
    timeline = Timeline().hear(status("failed"))
    for number in range(MAX_PAST_FILES + 10):
        timeline.hear(status("ended", channel=str(number))).hear(seconds=1)
    assert list(timeline.hear(seconds=4).channels) == [*map(str, range(10, MAX_PAST_FILES + 10)), "gate"]


def test_a_count_ages_unless_the_tracker_shows_that_there_is_none():
    timeline = Timeline().hear(COUNT, status("online")).hear(status("online"), every(1), seconds=9)
    assert timeline.gate("count", "count_ago") == (COUNT.raw, 9)
    assert timeline.hear(det(10, [], untracked=[])).gate("count") == (None,)


def test_counts_age_when_their_tracker_has_lost_its_node():
    timeline = Timeline().hear(COUNT, status("online"), status("online", node="t"), every(1), seconds=9)
    assert timeline.gate("count_ago") == (0,)
    assert timeline.hear(COUNT, status("online"), every(1), seconds=9).gate("state", "count_ago") == ("online", 9)


def test_a_camera_that_is_reopened_at_a_lower_rate_is_not_overdue():
    timeline = Timeline().hear(status("online"), every(1), seconds=19)
    timeline.hear(seconds=1)
    slow = status("online"), lambda now: now % 10 == 0 and det(now, [], epoch="b")
    assert {timeline.hear(*slow, seconds=1).gate("state") for _ in range(40)} == {("online",)}


@pytest.mark.parametrize(
    "message",
    [
        status("online", node="replay-1"),
        status("online", origin="replay-1"),
        status("online", node="replay-1", origin="the node behind a recorded tracker"),
        det(0, [], node="replay-1"),
    ],
)
def test_a_replay_is_known_as_one(message):
    assert [Timeline().hear(each).gate("replayed") for each in (message, status("online"))] == [(True,), (False,)]


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        ("rtsp://gate.example:554: wrong user name or password (401)", "wrong user name or password (401)"),
        ("http://[::1]:80: it is a web page: give the address", "it is a web page: give the address"),
        ("/my clips/a b: No such file or directory", "No such file or directory"),
        ("my clip.mp4: it has no video", "it has no video"),
        ("clips/a: it has no video", "it has no video"),
        ("cannot open rtsp://gate.example/a: timed out", "cannot open its address: timed out"),
        ("it has no decoder: start one more", "it has no decoder: start one more"),
    ],
)
def test_no_source_reaches_the_page(reason, shown):
    assert without_source(reason) == shown
