"""Votes on attributes, rules that ask for them, and reports by them."""

import csv
import io
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import count
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import UsageError
from framebus.detection import detection_from
from framebus_tools.analytics.report.chart import as_svg
from framebus_tools.analytics.report.formats import as_csv, as_table
from framebus_tools.analytics.store import open_store
from framebus_tools.analytics.tracked_frames import as_detected
from framebus_tools.analytics.tracking.votes import MAX_LABELS, Votes
from framebus_tools.site.rules import read_rules
from tests.support.history import expire_frames, query, report, rows
from tests.support.media import RELEASED
from tests.support.scenes import det, person

pytest.importorskip("scipy")

from framebus_tools.analytics.counting.channels import Counting
from framebus_tools.analytics.step import ChannelAnalytics

DOOR, BAY = "[[0.3, 0], [0.3, 1]]", "[[0.4, 0], [0.6, 0], [0.6, 1], [0.4, 1]]"
WHOLE = ["cross", "enter", "dwell", "exit"]


def dressed(x, color, score=0.9, **more):
    return person(x) | ({"attributes": {"color": {"label": color, "score": score}}} if color else {}) | more


def passing(colors, first=0):
    """At 10 frames a second: over the door in frame 12, and in the bay for 0.9 s from about 15."""
    return [det(first + n, [dressed(100 + 20 * n, color)], 10) for n, color in enumerate(colors)]


def site(folder, where="{}"):
    rule = f"where: {where}"
    shapes = (
        f"lines: {{door: {{points: {DOOR}, {rule}}}}}, zones: {{bay: {{points: {BAY}, dwell_seconds: 0.5, {rule}}}}}"
    )
    (folder / "site.yaml").write_text(f"cameras: {{gate: {{{shapes}}}}}")
    return read_rules(str(folder / "site.yaml"), {})


def counted(folder, frames, where="{}", finish=True):
    """The messages' bodies, by kind."""
    sent = {"det": [], "event": []}
    with open_store(str(folder)) as store:
        counting = Counting(store, site(folder, where), lambda kind, _, body: sent[kind].append(body))
        for frame in frames:
            counting.take(frame)
        if finish:
            counting.finish("ended")
    return sent


def colors(events):
    return [event.get("attributes", {}).get("color", {}).get("label") for event in events]


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        ([(0, "red", 0.4), (50, "red", 0.4), (100, "blue", 0.9)], ("blue", 0.3)),
        ([(0, "red", 1.0), (50, "red", 1.0), (100, "blue", 1.0), (150, None, 0)], ("red", 0.6667)),
        ([*[(0, "red", 0.6)] * 50, (0, "blue", 0.5), (0, "blue", 0.4)], ("blue", 0.3)),
        ([(0, "red", 0.0)], ("red", 0.0)),
    ],
    ids=["weighted", "moving", "repeated", "no-score"],
)
def test_a_vote_is_weighted_and_a_kept_answer_counts_once(answers, winner):
    votes = Votes()
    for answer in answers:
        votes.note(detection_from(dressed(*answer)), 0)
    assert votes.winners == {"color": winner}


@pytest.mark.parametrize(("jitter", "fps", "winner"), [(0.01, 5, "red"), (0, 5, "blue"), (0.01, 50, "blue")])
def test_a_parked_car_that_is_surely_red_outvotes_what_passes_before_it(jitter, fps, winner):
    """With no jitter, the frames are reused ones. Within a second, a camera's answer is a kept one."""
    votes = Votes()
    for number in range(44):
        answer = ("red", 1.0) if number < 40 else ("blue", 0.9 + number / 1000)
        votes.note(detection_from(dressed(jitter * number, *answer)), number / fps)
    assert votes.winners["color"].label == winner


def test_a_sure_answer_is_new_when_another_attribute_is():
    votes = Votes()
    for score, color in (0.5, "red"), (0.6, "red"), (0.7, "blue"):
        item = dressed(0, color, 1.0)
        item["attributes"]["type"] = {"label": "car", "score": score}
        votes.note(detection_from(item), 0)
    assert votes.winners["color"] == ("red", 0.6667)


def test_endless_misreadings_take_no_memory_and_do_not_hide_the_plate():
    votes = Votes()
    for number in range(3000):
        votes.note(detection_from(dressed(0, "AB123" if number > 999 and number % 4 == 0 else f"X{number}")), 0)
    assert votes.winners["color"].label == "AB123"
    assert len(votes._polls["color"]._weights) <= MAX_LABELS


@pytest.mark.parametrize(
    ("seen", "told"),
    [
        (["red"] * 40, WHOLE),
        (["blue"] * 40, []),
        (["red"] * 3 + ["blue"] * 37, []),
        ([None] * 17 + ["red"] * 23, WHOLE),
        ([None] * 29 + ["red"] * 11, WHOLE),
        ([None] * 39 + ["red"], WHOLE),
        ([None] * 11 + ["red"] * 3 + ["blue"] * 26, []),
        (["red"] * 9 + ["blue"] * 31, WHOLE),
        (["blue"] * 9 + ["red"] * 31, WHOLE[1:]),
        ([None] * 40, []),
    ],
    ids=["red", "blue", "outvoted", "inside", "after", "last", "unsettled", "turns-blue", "turns-red", "never"],
)
def test_a_rule_waits_for_its_attribute_and_keeps_a_visit_whole(tmp_path, seen, told):
    events = counted(tmp_path, passing(seen), "{Color: [green, RED]}")["event"]
    assert [event["type"] for event in events] == told
    assert colors(events) == ["red"] * len(told)


@settings(max_examples=12, deadline=None)
@given(st.lists(st.sampled_from([None, "red", "blue"]), min_size=8, max_size=8), st.integers(0, 99))
def test_entries_less_exits_are_those_inside_whatever_the_answers(tmp_path_factory, spells, seed):
    rules = site(tmp_path_factory.getbasetemp(), "{color: red}").of("gate")
    analytics, dice, told, x = ChannelAnalytics(count(1)), random.Random(seed), Counter(), 400
    for number in range(80):
        x += 25 if (number + seed) // 8 % 2 else -25
        step = analytics.step(det(number, [dressed(x, spells[number // 10], dice.random())], 10), rules)
        told.update(event.type for event in step.events)
        assert told["enter"] - told["exit"] == analytics.inside["bay"]
    told.update(event.type for event in analytics.end("ended"))
    assert told["enter"] == told["exit"]


@pytest.mark.parametrize(
    ("where", "meaning"),
    [
        ("{has_hat: yes, is_male: False}", {"has hat": {"yes"}, "is male": {"false", "no"}}),
        ("{has_hat: [TRUE, 'off']}", {"has hat": {"true", "yes", "off", "no"}}),
        ("{plate: [007, 1e3]}", {"plate": {"007", "1e3"}}),
        ("red", "such as {color: red}"),
        ("{color: red, blue}", "needs a label"),
        ("{color: []}", "needs a label"),
        ("{color: {label: red}}", "must be one value"),
        ("{color: red, Color: blue}", "twice"),
    ],
)
def test_where_is_read_as_people_write_it(tmp_path, where, meaning):
    if isinstance(meaning, dict):
        assert site(tmp_path, where).of("gate").lines["door"].where == meaning
    else:
        with pytest.raises(UsageError, match=meaning):
            site(tmp_path, where)


@pytest.mark.parametrize(
    ("where", "color", "warning"),
    [
        ("{colour: red}", "red", "no object had that attribute. They had: color"),
        ("{color: red}", None, "It needs a secondary model"),
        ("{color: grey}", "gray", "bay counts only where color is grey, and so far it was: gray"),
        ("{color: red}", "red", None),
    ],
)
def test_a_rule_that_can_never_count_is_doubted_while_the_camera_runs(tmp_path, caplog, where, color, warning):
    counted(tmp_path, [det(n, [dressed(500, color)]) for n in range(200)], where, finish=False)
    assert warning in caplog.text if warning else not caplog.text


def test_one_object_that_passes_with_no_answer_is_doubted(tmp_path, caplog):
    counted(tmp_path, passing(["red"] * 40) + passing([None] * 40, 1000), "{color: red}")
    assert "door left out an object that never got the attribute color" in caplog.text


def test_a_trackers_frames_keep_the_details_and_count_the_same_again(tmp_path):
    details = {"embedding": [0.6, 0.8], "keypoints": [[1.0, 2.0, 0.5]], "mask": {"size": [1, 1], "counts": [0, 1]}}
    frames = [det(n, [dressed(100 + 20 * n + n % 3, "red", 0.5 + n / 99, **details)], 10) for n in range(40)]
    sent = counted(tmp_path, frames, "{color: red}")
    tracked = [det(0, **json.loads(json.dumps(body))) for body in sent["det"]]
    (item,), (detected,) = tracked[9].objects, frames[9].objects
    assert item.box != detected.box == item.mask.box
    assert [as_detected(frame).objects for frame in tracked] == [frame.objects for frame in frames]
    again = counted(tmp_path, tracked, "{color: red}")["event"]
    assert [event | {"id": 0} for event in again] == [event | {"id": 0} for event in sent["event"]] != []


@pytest.fixture
def street(tmp_path):
    """One that is red, one that is known to be `=blue` only once it is in the bay, and one that is never known."""
    scenes = ["red"] * 40, [None] * 18 + ["=blue"] * 22, [None] * 40
    events = counted(tmp_path, [frame for n, seen in enumerate(scenes) for frame in passing(seen, 1000 * n)])["event"]
    assert colors(events[4:8]) == [None, None, "=blue", "=blue"]
    return tmp_path


def by_color(folder, kind, *keys, **question):
    found = rows(folder, attribute="color", **question)
    return [tuple(row[key] for key in ("attribute", "count", *keys)) for row in found if row["type"] == kind]


def test_a_report_counts_a_whole_visit_under_its_last_attributes(street):
    visits = [("=blue", 1, 1, 0.9), ("red", 1, 1, 0.9), (None, 1, 1, 0.9)]
    for kind in ("enter", "exit"):
        assert by_color(street, kind, "peak_inside", "median_dwell") == visits
    assert by_color(street, "cross", "direction")[1::2] == [("red", 1, "out"), (None, 2, "out")]
    assert by_color(street, "exit", "peak_inside", since=1e9 + 102, until=1e9 + 102.1) == [("=blue", 0, 1)]
    assert rows(street, "hour", attribute="color")[0].keys() ^ rows(street, "hour")[0].keys() == {"attribute"}


def test_every_format_shows_the_attribute_as_text(street):
    found = report(street, "hour", attribute="Color")
    assert {row["attribute"] for row in csv.DictReader(io.StringIO(as_csv(found)))} == {"'=blue", "red", ""}
    assert "event label Color count" in (table := " ".join(as_table(found).split()))
    assert "gate bay exit p =blue 1 1" in table
    texts = set(ElementTree.fromstring(as_svg(found)).itertext())
    assert {"gate: zone bay, Color =blue", "gate: line door, Color red", "gate: line door, no Color"} <= texts


def test_an_attribute_that_no_event_has_is_an_error(street):
    with pytest.raises(UsageError, match=r"no stored event has the attribute colour\. They have: color"):
        rows(street, attribute="colour")


def test_retention_deletes_attributes_and_keeps_visits_paired(street):
    expire_frames(street, before=20)  # the red one's entry, and not its exit
    assert by_color(street, "enter") == by_color(street, "exit") == [("=blue", 1), (None, 2)]
    assert by_color(street, "enter", "peak_inside", since=1e9 + 50) == [("=blue", 1, 1), (None, 1, 1)]
    assert "deleted the color of 2 of the events" in report(street, attribute="color").warnings[0]


def test_the_exit_after_a_kill_has_the_attributes(tmp_path):
    counted(tmp_path, passing([None] * 17 + ["red"] * 6), finish=False)
    with open_store(str(tmp_path)) as store:
        assert colors(body for _, body in store.close_visits()) == ["red"]


def test_a_history_from_before_attributes_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "totals.sqlite")) as database:
        database.executescript((RELEASED / "state-2/totals.sql").read_text())
    reported, events = (
        json.loads((RELEASED / "state-2/report.json").read_text()),
        query(tmp_path, "SELECT * FROM events"),
    )
    assert rows(tmp_path, "hour") == reported
    with pytest.raises(UsageError, match="from a secondary model"):
        rows(tmp_path, attribute="color")
    assert query(tmp_path, "PRAGMA user_version") == [(2,)]

    with open_store(str(tmp_path)) as store:
        assert (rows(tmp_path, "hour"), query(tmp_path, "SELECT * FROM events")) == (
            reported,
            [(*e, None) for e in events],
        )
        assert [body["reason"] for _, body in store.close_visits()] == ["stopped"]
    counted(tmp_path, passing(["red"] * 40))
    assert sum(total for color, total in by_color(tmp_path, "enter") if color is None) == 3
    assert ("red", 1) in by_color(tmp_path, "enter")
