"""`framebus report`."""

import csv
import io
import json
import re
import shutil
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import UsageError
from framebus_tools.analytics.history.reading import FolderHistory
from framebus_tools.analytics.report.chart import as_svg
from framebus_tools.analytics.report.command import print_report
from framebus_tools.analytics.report.formats import as_csv, as_table
from framebus_tools.analytics.store import open_store
from framebus_tools.settings import ReportSettings
from tests.support.history import (
    DAY,
    NOON,
    Footage,
    Visitor,
    expire_all,
    expire_frames,
    query,
    report,
    rows,
    unix,
    visitors,
)
from tests.support.media import RELEASED, ROOT

HOUR = 360  # frames
GATE = Footage([Visitor(10, 13), Visitor(11, 16), Visitor(12, 14), Visitor(3 * HOUR + 5, 3 * HOUR + 6)])


def store(folder, *parts, **options):
    """Each part is footage and its frames."""
    with open_store(str(folder)) as opened:
        return [event for footage, frames in parts for event in footage.count(opened, frames, **options)]


@pytest.fixture
def outage(tmp_path):
    """Three come from 12:00, and nobody from 13:00. The camera is down from 14:00 to 15:00, and one comes after."""
    store(tmp_path, (GATE, range(2 * HOUR)), (GATE, range(3 * HOUR, 3 * HOUR + 120)), missed={20: 4, 30: 3})
    return tmp_path


def column(found, name, **chosen):
    return [row[name] for row in found if row.items() >= chosen.items()]


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def boxes(svg, name):
    """Left, top and right of each box of a kind, in the first panel."""
    path = ElementTree.fromstring(svg).find(f".//*[@class='{name}']").get("d")
    return [tuple(map(float, box)) for box in re.findall(r"M([\d.]+) ([\d.]+)H([\d.]+)", path)]


def test_the_totals(outage):
    shared = {"channel": "gate", "label": "person", "watched_seconds": 8400, "unwatched_seconds": 3600}
    line = shared | {"name": "door", "type": "cross", "peak_inside": None, "median_dwell": None, "missed_frames": 7}
    zone = line | {"name": "hall", "direction": None, "count": 4, "peak_inside": 3, "median_dwell": 25}
    assert rows(outage) == [
        line | {"direction": "in", "count": 4},
        line | {"direction": "out", "count": 0},
        zone | {"type": "enter"},
        zone | {"type": "exit"},
    ]


def test_nobody_and_not_watching_differ_in_json_and_csv(outage):
    found = rows(outage, "hour")
    names = "start", "count", "peak_inside", "watched_seconds", "unwatched_seconds", "missed_frames"
    assert [tuple(map(row.get, names)) for row in found if row["type"] == "enter"] == [
        ("2025-06-02T12:00:00+00:00", 3, 3, 3600, 0, 7),
        ("2025-06-02T13:00:00+00:00", 0, 0, 3600, 0, 0),
        ("2025-06-02T14:00:00+00:00", 0, None, 0, 3600, 0),
        ("2025-06-02T15:00:00+00:00", 1, 1, 1200, 2400, 0),
    ]
    cells = [{key: "" if value is None else str(value) for key, value in row.items()} for row in found]
    assert list(csv.DictReader(io.StringIO(as_csv(report(outage, "hour"))))) == cells


def test_nobody_and_not_watching_differ_in_the_table(outage):
    lines = as_table(report(outage, "hour")).splitlines()
    assert [" ".join(line.split()[4:]) for line in lines if " enter " in line] == [
        "person 3 3 30.0 s all 7",
        "person 0 0 all",
        "person - not watched",
        "person 1 1 10.0 s 0:20:00 of 1:00:00",
    ]


def test_the_chart_has_the_counts_the_outages_and_the_missed_frames_in_their_places(outage):
    svg = as_svg(report(outage, "hour"))

    def hour(x):
        return round(12 + (x - 64) / (936 - 64) * 4, 2)

    assert [(hour(left), hour(right)) for left, _, right in boxes(svg, "unwatched")] == [(14, 15), (15.33, 16)]
    assert [(int(hour(left)), (110 - top) / 110 * 4) for left, top, _ in boxes(svg, "in")] == [(12, 3), (15, 1)]
    assert [hour(left) for left, *_ in boxes(svg, "missed")] == [12]
    assert {"gate: line door", "in 4", "out 0", "12:00", "2025-06-02", "not watched"} <= set(texts(svg))


@settings(max_examples=40)
@given(
    who=visitors(40),
    start=st.integers(3400, 3600),
    since=st.none() | st.integers(3300, 3700),
    length=st.none() | st.integers(1, 600),
    by=st.sampled_from([None, "hour"]),
    recorded=st.booleans(),
)
def test_every_figure_equals_a_count_frame_by_frame(who, start, since, length, by, recorded):
    footage, frames = Footage(who, NOON + start, analysed=NOON + DAY if recorded else None), range(40)
    since, until = since and NOON + since, length and NOON + (since or 3300) + length
    with tempfile.TemporaryDirectory() as folder:
        events = store(folder, (footage, frames))
        found = rows(Path(folder), by, since, until or NOON + 7200)

    def at(frame):
        return footage.start + 10 * frame

    assert sum(column(found, "count")) == sum((since or 0) <= at(e["frame"]) < (until or 2e9) for e in events)
    for row in found:
        begin = unix(row["start"]) if by else 0
        begin, end = max(begin, since or 0), min(begin + 3600 if by else 2e9, until or 2e9)
        its = [e for e in events if e["label"] == row["label"] and begin <= at(e["frame"]) < end]
        assert row["count"] == sum(e["type"] == row["type"] and e.get("direction") == row["direction"] for e in its)
        assert row["watched_seconds"] == max(0, min(end, at(40)) - max(begin, at(0)))
        if row["type"] != "cross":
            dwells = [e["dwell"] for e in its if e["type"] == "exit"]
            assert row["median_dwell"] == (statistics.median(dwells) if dwells else None)
            seen = [frame for frame in frames if begin < at(frame + 1) and at(frame) < end and begin <= at(39)]
            inside = [sum(v.label == row["label"] and v.came <= frame < v.went for v in who) for frame in seen]
            assert row["peak_inside"] == (max(inside, default=0) if row["watched_seconds"] else None)


def test_the_repeated_hour_is_two_and_its_day_has_25(tmp_path):
    midnight, hour = unix("2025-10-26T00:00+02:00"), 120
    who = [Visitor(2 * hour, 2 * hour + 1), *[Visitor(3 * hour, 3 * hour + 1)] * 2, Visitor(25 * hour - 1, 25 * hour)]
    store(tmp_path, (Footage(who, midnight, interval=30), range(25 * hour)))
    hours = [row for row in rows(tmp_path, "hour", zone="Europe/Berlin") if row["direction"] == "in"]
    assert len(hours) == 25
    busy = {row["start"][11:]: row["count"] for row in hours if row["count"]}
    assert busy == {"02:00:00+02:00": 1, "02:00:00+01:00": 2, "23:00:00+01:00": 1}
    days = rows(tmp_path, "day", zone="Europe/Berlin")
    assert [column(days, name, direction="in") for name in ("count", "watched_seconds")] == [[4], [25 * 3600]]


def test_a_camera_that_stays_down_is_marked_and_a_deleted_zone_is_not(tmp_path):
    yard = Footage([], channel="yard", zone="old")
    store(tmp_path, (Footage([]), range(2)), (yard, range(2)), (replace(yard, zone="new"), range(HOUR, 3 * HOUR)))
    found = rows(tmp_path, since=NOON + 7200, until=NOON + 9000)
    watched = {(row["channel"], row["name"], row["label"]): row["watched_seconds"] for row in found}
    down = {("gate", "door", None): 0, ("gate", "hall", None): 0}
    assert watched == down | {("yard", "door", None): 1800, ("yard", "new", None): 1800}


def test_an_added_zone_and_a_pause_in_the_frames_are_not_watched_and_an_overlap_counts_once(tmp_path):
    with open_store(str(tmp_path)) as opened:
        stretch = opened.begin("gate", GATE.frame(0))
        for number in *range(10), *range(100, 110):
            stretch.extend(GATE.frame(number))
            stretch.watch(["hall"] if number >= 5 else [], ["door"])
        replace(GATE, epoch="twin").count(opened, range(100, 105))
    assert {row["name"]: row["watched_seconds"] for row in rows(tmp_path)} == {"door": 200, "hall": 150}


def test_since_alone_runs_until_now_for_a_camera_but_not_for_recordings(tmp_path, monkeypatch):
    store(tmp_path / "live", (GATE, range(20)))
    store(tmp_path / "files", (replace(GATE, analysed=NOON + 5000), range(20)))
    monkeypatch.setattr("time.time", lambda: NOON + 9000)
    unwatched = [
        column(rows(tmp_path / name, "hour", NOON), "unwatched_seconds", direction="in") for name in ("live", "files")
    ]
    assert unwatched == [[3400, 3600, 3600], [3400]]


@pytest.mark.parametrize(("analysed", "warnings"), [(None, 1), (NOON + DAY, 0)])
def test_hours_of_files_with_no_date_get_a_warning(tmp_path, analysed, warnings):
    store(tmp_path, (replace(GATE, analysed=analysed), range(20)), source="a.mp4")
    assert ["--start-time" in each for each in report(tmp_path, "hour").warnings] == [True] * warnings
    assert len(report(tmp_path).warnings) == warnings


@pytest.mark.parametrize("limits", [{"since": NOON + 3600}, {"until": NOON - 3600}])
def test_time_beyond_the_recordings_does_not_read_as_nobody(tmp_path, limits):
    store(tmp_path, (replace(GATE, analysed=NOON + DAY), range(20)))
    assert rows(tmp_path, **limits) == []
    assert report(tmp_path, **limits).warnings == ["No zone or line was watched in this time."]


def test_the_events_of_a_lone_frame_on_the_hour_are_reported(tmp_path):
    store(tmp_path, (Footage([Visitor(0, 1)]), range(1)))
    for by in None, "hour":
        found = rows(tmp_path, by)
        assert (column(found, "count"), column(found, "peak_inside")) == ([1, 0, 1, 1], [None, None, 1, 1])


def test_a_visit_between_frames_of_one_time_is_in_the_peak(tmp_path):
    store(tmp_path, (Footage([Visitor(0, 1)], interval=0), range(3)))
    assert column(rows(tmp_path), "peak_inside", type="enter") == [1]


def test_retention_leaves_the_counts_of_every_hour_and_says_what_it_took(outage):
    def figures():
        found = rows(outage, "hour", zone="Asia/Kathmandu")
        return [column(found, name) for name in ("start", "count", "watched_seconds", "missed_frames")]

    before = figures()
    assert report(outage).warnings == []
    expire_all(outage)
    assert figures() == before
    assert column(rows(outage, "hour"), "peak_inside", type="enter") == [None, 0, None, None]
    assert report(outage).warnings == [
        "Retention has left only the counts of some periods, so they have no peak or median."
    ]
    assert "quarter of an hour of 6 of the events" in report(outage, since=NOON + 115).warnings[-1]


def test_an_entry_that_retention_took_is_still_inside(tmp_path):
    store(tmp_path, (Footage([Visitor(1, 3 * HOUR), Visitor(HOUR + 1, HOUR + 2)]), range(2 * HOUR)))
    expire_frames(tmp_path, before=100)
    assert column(rows(tmp_path, "hour"), "peak_inside", type="enter") == [None, 2]
    assert column(rows(tmp_path, since=NOON + 3600), "peak_inside", type="enter") == [2]


@pytest.mark.parametrize("migrated", [False, True])
def test_released_totals_are_in_the_totals_and_named_where_they_cannot_be(tmp_path, migrated):
    shutil.copy(RELEASED / "state/totals.sqlite", tmp_path)
    events = store(tmp_path, (GATE, range(20))) if migrated else []
    assert column(rows(tmp_path), "count", label="2") == [0, 1, 1, 1]
    assert "They are in the counts" in report(tmp_path).warnings[0]
    assert re.search(r"door +out +2 +1\b", as_table(report(tmp_path)))
    assert sum(column(rows(tmp_path, "day"), "count")) == len(events)
    assert "no times for 3 of the events. They are left out" in as_svg(report(tmp_path, "day"))
    assert query(tmp_path, "PRAGMA user_version") == [(3 if migrated else 1,)]


def test_names_and_labels_stay_text(tmp_path):
    zone, line, label = "=SUM(A1)", '[bold]a,"b"\r[/]', "@</text><script>&\x1b[2J\n\x00門"
    store(tmp_path, (Footage([Visitor(0, 1, label)], channel="-gate", zone=zone, line=line + label), range(2)))
    found = report(tmp_path, "day")
    assert {(row["name"], row["label"]) for row in rows(tmp_path)} == {(zone, label), (line + label, label)}
    cells = {(row["channel"], row["name"], row["label"]) for row in csv.DictReader(io.StringIO(as_csv(found), ""))}
    assert cells == {("'-gate", f"'{zone}", f"'{label}"), ("'-gate", line + label, f"'{label}")}
    shown = r'[bold]a,"b"\r[/]@</text><script>&\x1b[2J\n\x00門'
    assert shown in as_table(found)
    assert as_table(found).replace("\n", "").isprintable()
    assert f"-gate: line {shown}" in texts(as_svg(found))


@pytest.mark.parametrize("by", [None, "hour"])
def test_an_empty_history_says_so(tmp_path, by, capfd, caplog):
    store(tmp_path)
    print_report(FolderHistory(tmp_path), ReportSettings(by=by, format="json", chart=str(tmp_path / "chart.svg")))
    assert (capfd.readouterr().out, caplog.messages) == ("[]\n", ["No zone or line was watched in this time."])
    assert caplog.messages[0] in texts((tmp_path / "chart.svg").read_text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "2025-06-02", "until": "2025-06-02"}, "--since must be before --until"),
        ({"chart": "counts.png"}, "must end in .svg"),
        ({"chart": "/nowhere/counts.svg"}, "cannot write /nowhere/counts.svg: No such file"),
        ({"by": "hour", "since": "1900-01-02", "until": "2900-01-01"}, "limit of 2,000,000 rows"),
    ],
)
def test_bad_options_are_refused(outage, options, message):
    with pytest.raises(UsageError, match=message):
        print_report(FolderHistory(outage), ReportSettings(**options))


def test_a_folder_with_no_history_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"there is no .*totals\.sqlite"):
        report(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_time_that_no_calendar_has_is_refused_and_can_be_left_out(tmp_path):
    store(tmp_path, (GATE, range(20)), (replace(GATE, start=NOON * 1000, epoch="milliseconds"), range(20)))
    with pytest.raises(UsageError, match="outside the years"):
        report(tmp_path)
    assert column(rows(tmp_path, until=NOON + DAY), "count", direction="in") == [3]


def test_the_command_needs_no_tracker_and_takes_the_machines_zone(outage, spawn):
    script = "import sys; sys.modules.update(trackers=None, supervision=None); import framebus_tools.cli as c; c.main()"
    with open_store(str(outage)):
        options = "--by", "day", "--format", "json", "--chart", "counts.svg"
        done = spawn(sys.executable, "-c", script, "report", outage, *options, env={"TZ": "Australia/Adelaide"}).wait()
    counts = {row["start"]: row["count"] for row in json.loads(done.stdout) if row["direction"] == "in"}
    assert counts == {"2025-06-02T00:00:00+09:30": 3, "2025-06-03T00:00:00+09:30": 1}
    assert "Jun 03" in texts((outage / "counts.svg").read_text())
    assert done.log == ""


def test_the_manual_has_every_column_and_its_query_runs(outage):
    page = (ROOT / "docs/history.md").read_text()
    stored = query(outage, "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c")
    names = {name for pair in stored if pair[0] != "sqlite_sequence" for name in pair}
    assert names | set(rows(outage, "hour")[0]) <= set(re.findall(r"`(\w+)`", page))
    (example,) = re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    assert [row[-1] for row in query(outage, example)] == [50, 30, 20, 10]


def test_the_peak_of_an_undated_file_includes_those_who_entered_before_since(tmp_path):
    """Two files were analysed side by side. In the first, a third visitor joins two who were there already."""
    visitors = [Visitor(1, 18), Visitor(2, 19), Visitor(12, 14)]
    first, second = Footage(visitors, file="a"), Footage(visitors[:1], file="b", epoch="other")
    store(tmp_path, (first, range(20)), (second, range(20)))
    for since, peak in (None, 3), (NOON + 100, 3), (NOON + 150, 2):
        assert {row["peak_inside"] for row in rows(tmp_path, since=since) if row["type"] == "enter"} == {peak}
