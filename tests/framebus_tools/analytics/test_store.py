"""The history: what is kept, replaced, expired and migrated."""

import os
import shutil
import sqlite3
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import FramebusError, UsageError
from framebus_tools.analytics.history.reading import read_history
from framebus_tools.analytics.store import open_store
from tests.support.history import (
    NOON,
    Footage,
    Killed,
    Visitor,
    days_later,
    expire_all,
    expire_frames,
    killed_store,
    query,
    rows,
    tally,
    totals,
    visitors,
)
from tests.support.media import RELEASED, ROOT

FRAMES = range(24)
GATE = Footage([Visitor(2, 12), Visitor(5, 7, "dog"), Visitor(15, 40)])
FILE = replace(GATE, analysed=NOON + 1e6)
MIGRATED = {("gate", "door", "out", "2"): 1, ("gate", "right", "enter", "2"): 1, ("gate", "right", "exit", "2"): 1}


def live(folder, footage=GATE, frames=FRAMES, **options):
    with open_store(str(folder)) as store:
        return footage.count(store, frames, **options)


def recount(folder, footage=GATE, frames=FRAMES, **options):
    with open_store(str(folder)) as store, store.recounting():
        return footage.count(store, frames, **options)


def assert_adds_up(folder):
    parts = query(
        folder,
        """SELECT channel, name, what, label, sum(total) FROM (
               SELECT channel, name, what, label, 1 AS total FROM events
               UNION ALL SELECT channel, name, what, label, total FROM expired JOIN stretches ON id = stretch
               UNION ALL SELECT * FROM migrated
               UNION ALL SELECT channel, '', 'missed', '', frames FROM missed JOIN stretches ON id = stretch
           ) GROUP BY 1, 2, 3, 4""",
    )
    missed = {(channel, "", "missed", ""): total for channel, total in query(folder, "SELECT * FROM missed_totals")}
    assert Counter({tuple(key): total for *key, total in parts}) == totals(folder) + Counter(missed)
    balance = "SELECT label, sum(iif(what = 'enter', total, -total)) FROM totals WHERE what IN ('enter', 'exit')"
    inside = Counter(dict(query(folder, "SELECT label, count(*) FROM visits GROUP BY 1")))
    assert Counter(dict(query(folder, f"{balance} GROUP BY 1"))) == inside


frame_ranges = st.lists(st.sampled_from(FRAMES), min_size=2, max_size=2).map(lambda two: range(min(two), max(two) + 1))


@settings(max_examples=80)
@given(
    first=visitors(len(FRAMES)),
    shot=st.sampled_from([GATE, FILE]),
    migrated=st.booleans(),
    killed_in=st.none() | st.sampled_from(FRAMES),
    expired_before=st.sampled_from(FRAMES),
    steps=st.lists(st.just("expire") | st.tuples(visitors(len(FRAMES)), frame_ranges, st.booleans()), max_size=4),
)
def test_whatever_has_happened_the_totals_add_up_and_a_full_recount_stands_alone(
    first, shot, migrated, killed_in, expired_before, steps
):
    shot = replace(shot, start=NOON - 100)  # across two quarters of an hour
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if migrated:
            shutil.copy(RELEASED / "state/totals.sqlite", folder)
        with killed_store(folder) as store:
            frames = FRAMES if killed_in is None else range(killed_in + 1)
            replace(shot, visitors=first).count(store, frames, missed={3: 2, 20: 1}, ends=killed_in is None)
        expire_frames(folder, expired_before)
        with open_store(name) as store:
            store.close_visits()
        assert_adds_up(folder)
        assert not query(folder, "SELECT * FROM visits")

        for step in steps:
            before = totals(folder)
            if step == "expire":
                expire_all(folder)
                assert totals(folder) == before
            else:
                who, frames, is_killed = step
                try:
                    with open_store(name) as store, store.recounting():
                        replace(shot, visitors=who).count(store, frames, missed={5: 1})
                        if is_killed:
                            raise Killed
                except (Killed, UsageError):
                    assert totals(folder) == before
            assert_adds_up(folder)

        events = recount(folder, shot)
        assert totals(folder) == tally(events) + Counter(MIGRATED if migrated else {})
        assert_adds_up(folder)
        assert {(row["watched_seconds"], row["missed_frames"]) for row in rows(folder, since=0)} == {(240, 0)}


@pytest.mark.parametrize("mishap", ["none", "kill", "retention"])
def test_a_file_that_is_analysed_again_replaces_itself_under_any_number(tmp_path, mishap):
    with killed_store(tmp_path) as store:
        replace(FILE, channel="0").count(
            store, range(8) if mishap == "kill" else FRAMES, source="a.mp4", ends=mishap != "kill"
        )
        other = replace(FILE, epoch="other", start=NOON + 3600).count(store, FRAMES, source="b.mp4")
    if mishap == "retention":
        expire_all(tmp_path)
    again = live(tmp_path, replace(FILE, channel="1", epoch="new", analysed=NOON + 2e6), source="a.mp4")
    assert totals(tmp_path) == tally(other) + tally(again, "1")
    assert_adds_up(tmp_path)


def test_the_results_of_an_earlier_analysis_stand_for_their_file(tmp_path):
    live(tmp_path, replace(FILE, file="a"), source="a.mp4")
    live(tmp_path, replace(FILE, file="b", epoch="second", analysed=NOON + 2e6), source="a.mp4")
    events = recount(tmp_path, replace(FILE, file="a", visitors=[Visitor(1, 3)]))
    assert totals(tmp_path) == tally(events)


@pytest.mark.parametrize(
    ("earlier", "later", "is_same"),
    [
        (("hash", "a", NOON), ("hash", "renamed", NOON), True),
        (("hash", "a", NOON), ("hash", "moved/a", NOON + 60), True),
        (("hash", "a", None), ("hash", "b", NOON), True),
        (("hash", "a", NOON), ("hash", "b", NOON + 60), False),
        (("hash", "a", NOON), ("grown", "a", NOON), True),
        (("hash", "latest", NOON), ("other", "latest", NOON + 60), False),
        (("hash", "latest", None), ("other", "latest", None), False),
        (("hash", "gate/a", NOON), ("other", "yard/a", NOON), False),
        ((None, "a", None), (None, "a", None), True),
        ((None, "a", None), ("hash", "a", NOON), True),
        ((None, "a", NOON), (None, "a", NOON + 60), False),
        ((None, "a", None), (None, "b", None), False),
    ],
)
def test_which_files_are_the_same(tmp_path, earlier, later, is_same):
    for epoch, (source, file, start) in enumerate((earlier, later)):
        footage = replace(FILE if start else GATE, epoch=f"e{epoch}", file=file, start=start or NOON + 999 * epoch)
        events = recount(tmp_path, footage, source=source)
    assert totals(tmp_path) == tally(events * (1 if is_same else 2))


@pytest.mark.parametrize(("file", "epoch", "times"), [("other/a", "b-0", 1), ("b", "b-0", 2), ("a", "a-1", 2)])
def test_one_recount_counts_a_recording_once_but_each_copy_and_each_loop(tmp_path, file, epoch, times):
    with open_store(str(tmp_path)) as store, store.recounting():
        for changes in {"file": "a", "epoch": "a-0"}, {"file": file, "epoch": epoch}:
            events = replace(FILE, **changes).count(store, FRAMES, source="hash")
    assert totals(tmp_path) == tally(events * times)


def test_results_that_move_to_another_camera_are_replaced_under_that_one(tmp_path):
    live(tmp_path, replace(FILE, channel="old"), source="a.mp4")
    recount(tmp_path, FILE, source="a.mp4")
    recount(tmp_path, FILE, camera="yard")
    events = recount(tmp_path, replace(FILE, epoch="second", analysed=NOON + 2e6), source="a.mp4", camera="yard")
    assert totals(tmp_path) == tally(events, "yard")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_recount_counts_all_the_copies_of_a_file_that_it_is_given(tmp_path, order):
    copies = FILE, replace(FILE, epoch="copy", start=NOON + 3600)
    recount(tmp_path, FILE, source="content")
    with open_store(str(tmp_path)) as store, store.recounting():
        events = [event for index in order for event in copies[index].count(store, FRAMES, source="content")]
    assert totals(tmp_path) == tally(events)


def test_two_cameras_on_one_file_both_count_and_one_is_recounted_alone(tmp_path):
    with open_store(str(tmp_path)) as store:
        FILE.count(store, FRAMES, source="a.mp4")
        yard = replace(FILE, channel="yard", epoch="its own").count(store, FRAMES, source="a.mp4")
    gate = recount(tmp_path, replace(FILE, visitors=[Visitor(1, 3)]), source="a.mp4")
    assert totals(tmp_path) == tally(gate) + tally(yard, "yard")


def test_a_recount_as_another_camera_moves_the_events(tmp_path):
    recount(tmp_path)
    events = recount(tmp_path, camera="yard")
    assert totals(tmp_path) == tally(events, "yard")


def test_a_recount_of_a_part_leaves_the_rest_and_counts_a_visit_across_its_edge_once(tmp_path):
    before = tally(live(tmp_path))
    recount(tmp_path, frames=range(9, 17))
    assert totals(tmp_path) == before - Counter({("gate", "hall", "dwell", "person"): 2})
    assert rows(tmp_path)[0]["watched_seconds"] == 240


def test_other_epochs_other_frames_and_other_times_are_added(tmp_path):
    at_once = replace(GATE, epoch="at once", interval=0)
    events = recount(tmp_path, at_once, range(14)) + recount(tmp_path, at_once, range(14, 24))
    events += recount(tmp_path) + recount(tmp_path, replace(GATE, epoch="other"))
    assert totals(tmp_path) == tally(events)
    with killed_store(tmp_path) as store:
        events += (replayed := replace(GATE, epoch="replayed")).count(store, range(4), ends=False)
    events += recount(tmp_path, replace(replayed, start=NOON + 3600))
    assert totals(tmp_path) == tally(events)


@pytest.mark.parametrize(("dwell", "visits"), [(10, 1), (90, 0)])
def test_a_recount_keeps_an_object_that_was_lost_before_it_and_given_up_within_it(tmp_path, dwell, visits):
    live(tmp_path, Footage([Visitor(2, 12)]))
    query(tmp_path, f"UPDATE events SET reason = 'lost', dwell = {dwell} WHERE type = 'exit'")
    recount(tmp_path, Footage([]), range(10, 24))
    assert [totals(tmp_path)["gate", "hall", what, "person"] for what in ("enter", "exit")] == [visits, visits]


def test_a_visit_whose_entry_has_expired_is_replaced_unless_its_dwell_may_have_too(tmp_path):
    parked = Footage([Visitor(2, 20)])
    before = tally(live(tmp_path / "entry", parked))
    expire_frames(tmp_path / "entry", before=5)
    recount(tmp_path / "entry", parked, range(10, 24))
    assert totals(tmp_path / "entry") == before
    assert_adds_up(tmp_path / "entry")

    live(tmp_path / "both", parked)
    expire_frames(tmp_path / "both", before=9)
    with pytest.raises(UsageError, match="retention"):
        recount(tmp_path / "both", parked, range(10, 24))


def test_part_of_what_is_only_a_sum_cannot_be_replaced(tmp_path):
    events = live(tmp_path)
    expire_all(tmp_path)
    with pytest.raises(UsageError, match=r"counts of gate: retention .* Recount all of that time"):
        recount(tmp_path, frames=range(6))
    assert totals(tmp_path) == tally(events)


def test_a_kill_leaves_visits_that_the_next_start_closes_once(tmp_path):
    with killed_store(tmp_path) as store:
        GATE.count(store, range(5), ends=False)
        store.flush()
    with open_store(str(tmp_path)) as store:
        ((channel, event),) = store.close_visits()
        assert store.close_visits() == []
        counts = store.counts("gate", ["hall"], [], {})
    expected = {"type": "exit", "name": "hall", "reason": "stopped", "frame": 4, "time": NOON + 40, "dwell": 20}
    assert channel == "gate"
    assert event.items() >= expected.items()
    assert counts["zones"]["hall"] == {
        "enter": 1,
        "exit": 1,
        "inside": 0,
        "labels": {"person": {"enter": 1, "exit": 1}},
    }


@pytest.mark.parametrize("inside", ["", "recounting"])
def test_sigkill_loses_no_event_and_leaves_no_half_recount(tmp_path, spawn, inside):
    before = tally(live(tmp_path, replace(GATE, epoch="earlier"), range(1, 4)))
    script = f"""
import contextlib, os
from tests.support.history import Footage, Visitor, open_store
with open_store({str(tmp_path)!r}) as store, getattr(store, {inside!r}, contextlib.nullcontext)():
    Footage([Visitor(0, 9, "cat")]).count(store, range(2), ends=False)
    os.kill(os.getpid(), 9)
"""
    spawn(sys.executable, "-c", script, cwd=ROOT).wait(-9)
    stored = {} if inside else {("gate", "door", "in", "cat"): 1, ("gate", "hall", "enter", "cat"): 1}
    assert sum(row["count"] for row in rows(tmp_path)) == before.total() + len(stored)
    assert totals(tmp_path) == before + Counter(stored)


def test_retention_is_off_by_default_and_runs_from_when_an_event_was_stored(tmp_path):
    events = live(tmp_path, replace(FILE, start=1e9, analysed=1.1e9), missed={3: 5})

    def kept_after(days, keep_days):
        with days_later(days), open_store(str(tmp_path), keep_days) as store:
            store.flush()
            assert store.counts("gate", [], [], {})["missed"] == 5
        return len(query(tmp_path, "SELECT * FROM events"))

    assert [kept_after(9999, None), kept_after(29.9, 30), kept_after(30.1, 30)] == [len(events), len(events), 0]
    assert totals(tmp_path) == tally(events)


def test_retention_catches_up_in_steps(tmp_path, monkeypatch):
    monkeypatch.setattr("framebus_tools.analytics.history.retention._STEP", 3)
    events = live(tmp_path)
    with days_later(2), open_store(str(tmp_path), keep_days=1) as store:
        store.flush()
        assert len(query(tmp_path, "SELECT * FROM events")) == len(events) - 3
    assert not query(tmp_path, "SELECT * FROM events")
    assert_adds_up(tmp_path)


def test_released_totals_migrate_and_go_on(tmp_path):
    shutil.copy(RELEASED / "state/totals.sqlite", tmp_path)
    events = live(tmp_path)
    with open_store(str(tmp_path)) as store:
        door = store.counts("gate", [], ["door"], {})["lines"]["door"]
    assert (door["in"], door["out"], door["labels"]["2"]) == (3, 1, {"in": 0, "out": 1})
    assert totals(tmp_path) == tally(events) + Counter(MIGRATED)


def test_with_no_folder_the_counts_are_the_same_and_nothing_piles_up(tmp_path):
    def counts_of(store):
        GATE.count(store, FRAMES, missed={3: 2}, ends=False)
        return store.counts("gate", ["hall", "new"], ["door"], {"hall": 1})

    with open_store(None) as memory, open_store(str(tmp_path)) as disk:
        assert counts_of(memory) == counts_of(disk)
        size = memory._database.execute("PRAGMA page_count").fetchone()
        for _ in range(100):
            GATE.count(memory, FRAMES, missed={3: 2})
        assert memory._database.execute("PRAGMA page_count").fetchone() == size


def test_a_reader_keeps_its_view_and_holds_nothing_up(tmp_path):
    count = "SELECT count(*) FROM events"
    first = live(tmp_path)
    with closing(sqlite3.connect(tmp_path / "totals.sqlite", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute(count).fetchone() == (len(first),)
        with open_store(str(tmp_path)) as store:
            second = replace(GATE, epoch="second").count(store, FRAMES)
            with store.recounting():
                replace(GATE, visitors=[]).count(store, FRAMES)
                assert sum(row["count"] for row in rows(tmp_path)) == len(first + second)
        assert reader.execute(count).fetchone() == (len(first),)


READ_AS_NOBODY = """
import contextlib, os, pathlib, sqlite3, sys
from framebus_tools.analytics.history.reading import read_history
with contextlib.suppress(PermissionError):  # only root may, and only root needs to
    os.setuid(65534)
count = lambda database: database.execute("SELECT sum(total) FROM totals").fetchone()[0]
folders = [pathlib.Path(sys.argv[1], name) for name in ("running", "stopped", "released")]
print([read_history(folder, count) for folder in folders])
print([count(sqlite3.connect(folder / "totals.sqlite")) for folder in folders[:2]])
"""


def test_a_user_who_may_not_write_can_read_while_a_tracker_runs_and_after(bus, spawn):
    shutil.copytree(RELEASED / "state", bus / "released")
    stored = len(live(bus / "stopped"))
    with open_store(str(bus / "running")) as store:
        GATE.count(store, FRAMES)
        for path in (paths := [bus, *bus.rglob("*")]):
            path.chmod(0o555)
        reader = spawn(sys.executable, "-c", READ_AS_NOBODY, bus).wait()
        for path in paths:
            path.chmod(0o755)
    assert reader.results == [[stored, stored, 3], [stored, stored]]


def test_a_stopped_history_is_whole_in_one_file_and_a_report_adds_nothing_to_it(tmp_path):
    events = live(tmp_path / "state")
    (copy := tmp_path / "a #copy?%20").mkdir()
    shutil.copy(tmp_path / "state/totals.sqlite", copy)
    assert sum(row["count"] for row in rows(copy)) == len(events)
    assert os.listdir(copy) == ["totals.sqlite"]


def test_a_history_that_a_tracker_changes_under_an_idle_reader_is_read_again(tmp_path):
    first, later = live(tmp_path), []
    query(tmp_path, "SELECT * FROM totals")  # as the last to close, it deletes the log

    def count(database):
        (found,) = database.execute("SELECT count(*) FROM events").fetchone()
        later[:] = later or live(tmp_path, replace(GATE, epoch="later"))
        return found

    assert read_history(tmp_path, count) == len(first) + len(later)


def test_a_second_tracker_is_refused(tmp_path):
    with open_store(str(tmp_path)), pytest.raises(FramebusError, match="another tracker is using it"):
        live(tmp_path)


@pytest.mark.parametrize("use", [live, rows])
def test_a_file_that_is_not_ours_is_named_and_left_alone(tmp_path, use):
    path = tmp_path / "totals.sqlite"
    query(tmp_path, "PRAGMA user_version = 99")
    for content, cause in (path.read_bytes(), "from a later release"), (b"not a database" * 99, "not a database"):
        path.write_bytes(content)
        with pytest.raises(FramebusError, match=f"totals.sqlite.* {cause}"):
            use(tmp_path)
        assert path.read_bytes() == content
