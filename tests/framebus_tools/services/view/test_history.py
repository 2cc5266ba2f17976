"""What the history page reads, as plain functions and over HTTP."""

import asyncio
import csv
import io
import json
import shutil
from collections import Counter
from unittest import mock
from urllib.parse import parse_qsl, quote

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from framebus_tools.analytics.history.reading import read_history
from framebus_tools.analytics.report.formats import as_csv
from framebus_tools.analytics.store import open_store
from framebus_tools.services.view.history import content, downloads
from framebus_tools.services.view.history.query import BadQuery, Query
from framebus_tools.services.view.history.routes import HistoryRoutes
from tests.support.history import NOON, Footage, Visitor, expire_frames, query, report, rows, unix, visitors

SNAPSHOT = "20250602T120000.000Z_gate_0123456789abcdef.jpg"
TWO = [Visitor(1, 3), Visitor(400, 403, "dog")]


def store(folder, *footage, frames=range(500)):
    with open_store(str(folder)) as opened:
        return [event | {"channel": each.channel} for each in footage for event in each.count(opened, frames)]


def get(history, *paths):
    async def ask():
        (app := web.Application()).add_routes(history.routes())
        async with TestClient(TestServer(app)) as client:
            return [((response := await client.get(path)).status, await response.read()) for path in paths]

    return asyncio.run(ask())


def shown(folder, search="range=all", channels=()):
    [(status, body)] = get(HistoryRoutes(str(folder), None, channels), f"/history/content?timezone=UTC&{search}")
    assert status == 200, body
    return json.loads(body)


def table(body):
    assert body.startswith(b"\xef\xbb\xbf")
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("search", "since", "until"),
    [
        ("", "2025-10-26T09:00+01:00", None),
        ("range=today&channel=", "2025-10-27T00:00+01:00", None),
        ("range=yesterday", "2025-10-26T00:00+02:00", "2025-10-27T00:00+01:00"),
        ("range=7d", "2025-10-21T00:00+02:00", None),
        ("range=all", None, None),
        ("until=2025-06-02T08:00", None, "2025-06-02T06:00Z"),
        ("since=2025-10-26T01:30:00Z", "2025-10-26T02:30+01:00", None),
    ],
)
def test_the_time_is_in_the_browsers_zone(search, since, until):
    with mock.patch("time.time", return_value=unix("2025-10-27T09:40+01:00")):
        question = Query.parse(parse_qsl(f"timezone=Europe/Berlin&{search}", keep_blank_values=True)).question
    assert (question.since, question.until) == (since and unix(since), until and unix(until))


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ("camera=gate", "no parameter 'camera'"),
        ("label=a&label=b", "label only once"),
        ("channel=yard", "--channel leaves out the camera 'yard'"),
        ("timezone=Mars/Olympus", "timezone 'Mars/Olympus' is not known"),
        ("range=week", "range must be one of"),
        ("range=all&since=today", "either range, or"),
        ("since=soon", "since must be a time"),
        ("until=0001-01-01", "until must be in the years"),
        ("since=today&until=yesterday", "must be before"),
        ("since=2025-10-26T02:30&timezone=Europe/Berlin", "skip or repeat"),
        ("before=nan_1", "before must be"),
        (f"before=1.0_{2**64}", "before must be"),
        ("charts=0", "charts must be"),
    ],
)
def test_a_bad_parameter_is_named(search, cause):
    with pytest.raises(BadQuery, match=cause):
        Query.parse(parse_qsl(search), ["gate"])


@settings(max_examples=25)
@given(
    crowds=st.lists(visitors(40), min_size=2, max_size=2),
    filters=st.fixed_dictionaries(
        {},
        optional={"channel": st.just("cam2"), "name": st.sampled_from(["hall", "door"]), "label": st.just("dog")},
    ),
    since=st.integers(-1, 20),
    length=st.integers(1, 60),
)
def test_the_pages_have_each_event_once_and_the_charts_are_the_report(tmp_path_factory, crowds, filters, since, length):
    folder, since, until = tmp_path_factory.mktemp("state"), NOON + 30 * since, NOON + 30 * (since + length)
    cameras = [Footage(crowd, NOON - 90, 30, name) for crowd, name in zip(crowds, ["cam10", "cam2"], strict=True)]
    stored = sorted(store(folder, *cameras, frames=range(40)), key=lambda event: event["time"])
    asked = filters | {"since": str(since), "until": str(until), "timezone": "UTC"}

    def read(database):
        listed, before = [], ""
        while before is not None:
            page = content.events(database, Query.parse((asked | {"before": before}).items()), bool)
            listed, before = listed + page["items"], page["older"]
        return listed, page["total"], content.charts(database, Query.parse(asked.items()).question, 1)

    with mock.patch.object(content, "EVENTS_PER_PAGE", 3):
        listed, total, charts = read_history(folder, read)
    wanted = [event for event in stored[::-1] if filters.items() <= event.items() and since <= event["time"] < until]
    assert [(each["channel"], each["id"], each["type"]) for each in listed] == [
        (each["channel"], each["id"], each["type"]) for each in wanted
    ]
    assert total == len(wanted)
    drawn, reported = Counter(), Counter()
    for chart in charts["items"]:
        for what, counts in chart["counts"].items():
            drawn.update({(chart["channel"], what, hour): count for hour, count in enumerate(counts)})
    hours = rows(folder, "hour", since, until)
    for row in hours:
        if filters.items() <= row.items() and row["type"] != "dwell":
            hour = int(unix(row["start"]) - unix(hours[0]["start"])) // 3600
            reported[row["channel"], row["direction"] or row["type"], hour] += row["count"]
    assert drawn == reported


def test_the_latest_events_are_their_messages(tmp_path):
    history = HistoryRoutes(str(tmp_path / "state"), None)
    assert history.latest(5) == HistoryRoutes(None, None).latest(5) == []
    stored = store(tmp_path / "state", Footage(TWO), Footage(TWO, NOON + 5, channel="yard"))
    expected = [{key: value for key, value in event.items() if value is not None} for event in stored]
    assert HistoryRoutes(str(tmp_path / "state"), None, ["gate"]).latest(2) == [expected[5], expected[4]]
    assert history.latest(2) == [expected[11], expected[5]]


def test_time_that_was_not_watched_is_not_a_zero_and_the_future_is_neither(tmp_path):
    store(tmp_path, Footage(TWO), frames=range(360))
    store(tmp_path, Footage([], NOON + 9000, epoch="later"), frames=range(270))
    with mock.patch("time.time", return_value=NOON + 11_701):
        door = shown(tmp_path, "range=today&name=door")["charts"]["items"][0]
    assert door["counts"]["in"][12:] == [1, 0, 0, 0]
    assert door["watched"][12:] == [3600, 0, 1800, 900]
    assert door["unwatched"][12:] == [0, 3600, 1800, 0]


def test_a_hundred_cameras_come_in_pages_and_a_long_time_by_day(tmp_path):
    store(tmp_path, *(Footage(TWO, channel=f"cam{number}") for number in range(100)), frames=range(5))
    found = shown(tmp_path, "since=2025-01-01&until=2026-01-01&name=door&charts=3")
    assert found["choices"]["channel"][1:3] == ["cam1", "cam2"]
    charts = found["charts"]
    assert (charts["by"], len(charts["edges"]), charts["total"]) == ("day", 366, 100)
    assert [each["channel"] for each in charts["items"]] == ["cam8", "cam9", "cam10", "cam11"]
    assert shown(tmp_path, "range=all&charts=999")["charts"]["items"][-1]["channel"] == "cam99"
    with mock.patch("framebus_tools.analytics.report.periods.MAX_ROWS", 10):
        found = shown(tmp_path)
    assert "choose a shorter time" in found["charts"]["warnings"][0]
    assert found["events"]["total"] == 300


def test_deleted_events_are_counted_and_said_to_be_missing_from_the_list(tmp_path):
    store(tmp_path, Footage(TWO))
    expire_frames(tmp_path, before=100)
    found = shown(tmp_path, "range=all&name=door")
    assert (found["events"]["total"], found["events"]["expired"]) == (1, 1)
    assert found["charts"]["items"][0]["counts"]["in"] == [1, 1]


def test_the_downloads_open_in_a_spreadsheet(tmp_path):
    store(tmp_path, Footage([Visitor(1, 3, "@é")], unix("2025-10-26T00:59:45Z"), zone='=1+1,"\n'), frames=range(5))
    query(tmp_path, """UPDATE events SET attributes = '{"-color": {"label": "red", "score": 1}}'""")
    history, search = HistoryRoutes(str(tmp_path), None), "?range=all&timezone=Europe/Berlin"
    (_, events), (_, counts) = get(history, f"/history/events.csv{search}", f"/history/counts.csv{search}")
    assert counts.decode("utf-8-sig") == as_csv(report(tmp_path, "hour", zone="Europe/Berlin"))
    assert table(counts)
    left, entered, _ = table(events)
    assert (entered["local_time"], entered["time"]) == ("2025-10-26 02:59:55", "2025-10-26T02:59:55.000+02:00")
    assert (left["local_time"], left["time"]) == ("2025-10-26 02:00:15", "2025-10-26T02:00:15.000+01:00")
    cells = [left[key] for key in ("name", "label", "attributes", "dwell")]
    assert cells == ["'=1+1,\"\n", "'@é", "'-color: red", "20.0"]
    with mock.patch.object(downloads, "MAX_EVENTS", 2):
        assert get(history, f"/history/events.csv{search}") == [
            (400, b"3 events pass the limit of 2: choose a shorter time, or one camera")
        ]


def test_the_views_channels_limit_everything(tmp_path):
    store(tmp_path, Footage(TWO), Footage([Visitor(1, 3, "cat")], channel="yard", zone="lawn", line="path"))
    (tmp_path / SNAPSHOT.replace("gate", "yard")).touch()
    paths = [f"/history/{route}?range=all" for route in ("content", "events.csv", "counts.csv")]
    *answers, picture = get(
        HistoryRoutes(str(tmp_path), str(tmp_path), ["gate"]), *paths, f"/snapshots/{SNAPSHOT.replace('gate', 'yard')}"
    )
    for status, body in answers:
        assert (status, b"gate" in body) == (200, True)
        assert not any(word in body for word in (b"yard", b"lawn", b"cat"))
    assert picture[0] == 404


def test_only_the_folders_snapshots_are_served(tmp_path):
    (folder := tmp_path / "snapshots").mkdir()
    for path in folder / SNAPSHOT, folder / "notes.jpg", tmp_path / SNAPSHOT:
        path.write_bytes(b"picture")
    (link := folder / SNAPSHOT.replace("gate", "link")).symlink_to(tmp_path / SNAPSHOT)
    others = "notes.jpg", f"../{SNAPSHOT}", link.name, *(SNAPSHOT.replace("gate", each) for each in ("\0", "x" * 999))
    found = get(
        HistoryRoutes(None, str(folder)), *(f"/snapshots/{quote(name, safe='')}" for name in (SNAPSHOT, *others))
    )
    assert found == [(200, b"picture"), *[(404, b"there is no such snapshot")] * len(others)]


def test_a_history_that_cannot_be_read_says_why(tmp_path):
    def answer(state=str(tmp_path / "state"), search=""):
        [(status, body)] = get(HistoryRoutes(state, None), f"/history/content?{search}")
        return f"{status} {body.decode()}"

    assert answer(None).startswith("404 this view has no history. Give the tracker a folder for it, with --state")
    assert answer().startswith(f"404 there is no history in {tmp_path}/state yet")
    assert answer(search="since=soon").startswith("400 since must be a time")
    store(tmp_path / "state", Footage(TWO))
    query(tmp_path / "state", "PRAGMA user_version = 99")
    assert answer() == f"503 {tmp_path}/state/totals.sqlite is from a later release of framebus"
    shutil.rmtree(tmp_path / "state")
    (tmp_path / "totals.sqlite").write_text("something else")
    assert answer(str(tmp_path)) == f"503 cannot read {tmp_path}/totals.sqlite: file is not a database"


def test_the_histories_of_earlier_releases_are_read(tmp_path):
    store(second := tmp_path / "2", Footage(TWO))
    query(second, "ALTER TABLE events DROP COLUMN attributes")
    query(second, "PRAGMA user_version = 2")
    assert len(shown(second)["events"]["items"]) == 6
    query(tmp_path, "CREATE TABLE totals (channel, name, what, label, total, PRIMARY KEY (channel, name, what, label))")
    query(tmp_path, "INSERT INTO totals VALUES ('gate', 'door', 'in', 'person', 7), ('yard', 'door', 'in', 'dog', 2)")
    query(tmp_path, "PRAGMA user_version = 1")
    assert "kept no times for 7 of the events" in shown(tmp_path, channels=["gate"])["charts"]["warnings"][0]
