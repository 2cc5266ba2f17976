"""`run --track`, and recounts of stored results."""

import json
import os
import signal
import sqlite3
from contextlib import closing

import pytest

import framebus
from common.errors import UsageError
from framebus import Count, Event, Preview
from framebus_tools.cli.command import framebus as command
from testkit import pets, synthetic
from tests.support.media import data, vehicle_model
from tests.support.processes import wait_for
from tests.support.scenes import status, walk

pytest.importorskip("scipy")

RIGHT = [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]
RULES = {"zones": {"right": RIGHT}, "lines": {"door": [[0.5, 0], [0.5, 0.8]]}}
THERE_AND_BACK = [*range(400, 700, 20), *range(700, 400, -20)]


def events_in(state):
    columns = "channel, name, type, direction, label, box, epoch, frame, pts, time, recorded, dwell, reason"
    with closing(sqlite3.connect(state / "totals.sqlite")) as database:
        return database.execute(f"SELECT {columns} FROM events ORDER BY channel, rowid").fetchall()


def write_lines(path, messages, **more):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps({**message.raw, **more}) + "\n" for message in messages))


@pytest.fixture
def invoke(tmp_path, monkeypatch, capfd):
    """invoke(*arguments) runs a command in this process, beside a site whose camera `gate` has rules."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("framebus_tools.cli.precedence.Options._start_logging", lambda _: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    write_site(tmp_path, gate=RULES)

    def run(*words):
        command(list(map(str, words)), standalone_mode=False)
        return capfd.readouterr().out

    return run


def write_site(folder, **cameras):
    (folder / "site.yaml").write_text(json.dumps({"cameras": cameras}))


def totals(invoke, state="state"):
    rows = json.loads(invoke("report", state, "--format", "json"))
    return {(row["channel"], row["direction"] or row["type"]): row["count"] for row in rows if row["count"]}


def test_pets09_is_counted_within_5_percent_and_a_recount_gives_the_same_events(start, invoke, tmp_path):
    model = data("models/person-detection-0200/FP16-INT8/person-detection-0200.xml")
    zone = {"points": RIGHT, "min_seconds": 1, "dwell_seconds": 8}
    pets.write_site(tmp_path / "site.yaml", data(pets.CLIP), zones={"right": zone})
    start("run", "-c", "site.yaml", "-m", model, "--fps", 5, "--track", "--state", "live", "--output-dir", "r").wait()
    true = pets.true_crossings(data(pets.TRACKS))
    counted = pets.counted_crossings(json.loads(invoke("report", "live", "--format", "json")))
    assert (true.total(), pets.error(counted, true) <= 0.05) == (142, True)
    assert not any(item.track_id for frame in framebus.read("r") for item in frame.objects)

    live = events_in(tmp_path / "live")
    assert {event[2] for event in live} == {"cross", "enter", "dwell", "exit"}
    for state in "again", "live":
        invoke("track", "r", "-c", "site.yaml", "--state", state)
        assert events_in(tmp_path / state) == live
    invoke("track", "r", "-c", "site.yaml", "-o", "tracked")
    invoke("track", "tracked", "-c", "site.yaml", "--state", "third")
    assert events_in(tmp_path / "third") == live


def test_cars_are_counted_once_however_often_they_are_analysed(start, invoke, tmp_path):
    lines = {"road": [[0, 0.6], [1, 0.6]]}
    write_site(tmp_path, road={"source": str(data("clips/car-detection.mp4")), "lines": lines, "fps": 4})
    run = "run", "-c", "site.yaml", "-m", vehicle_model(), "--track", "--state", "state"
    start(*run, "--output-dir", "r").wait()
    first = events_in(tmp_path / "state")
    assert totals(invoke) == {("road", "in"): 2, ("road", "out"): 2}
    invoke("track", "r", "-c", "site.yaml", "--state", "state")
    assert events_in(tmp_path / "state") == first
    start(*run, "--format", "none").wait()
    assert totals(invoke) == {("road", "in"): 2, ("road", "out"): 2}
    start(*run, "--state", "resumed", "--output-dir", "r", "--resume").wait()
    assert events_in(tmp_path / "resumed") == first


@pytest.mark.parametrize(("sequence", "mota"), [("TUD-Campus", 0.63), ("TUD-Stadtmitte", 0.72)])
def test_the_trackers_score(sequence, mota):
    from testkit import mot

    assert mot.score(data(f"mot/{sequence}"))["mota"] >= mota


def test_run_publishes_what_a_tracker_does_and_loses_nothing_when_its_node_dies(start, model, clip, listen, tmp_path):
    top = [[0, 0], [1, 0], [1, 1], [0, 1]]
    write_site(
        tmp_path, gate={"source": str(clip(2, 500)), **RULES}, blind={"source": str(clip(2, 500)), "ignore": [top]}
    )
    out = listen(["det", "status", "event", "count", "preview"])
    options = "--publish", out.endpoint, "--wait-for-subscriber", "--snapshots", "pictures", "--format", "jsonl"
    run = start("run", "-c", "site.yaml", "-m", model, "--track", "--output-dir", "r", *options)
    out.wait_for_frames("gate", 30, 90)
    run.node().kill()
    run.wait()
    out.wait_for_state("gate", "ended")
    assert [frame["frame"] for frame in out.results("gate")] == list(range(500))
    assert len(run.results) == 1000
    assert {item["track_id"] > 0 for frame in run.results for item in frame["objects"]} == {True}
    count, events = out.of(Count)[-1], out.of(Event)
    assert (count.lines["door"]["out"], count.zones["right"]["exit"], count.missed, len(events)) == (20, 20, 0, 60)
    assert {event.snapshot for event in events} == set(os.listdir(tmp_path / "pictures"))
    assert out.of(Preview)
    assert {len(frame.objects) for frame in framebus.read(tmp_path / "r") if frame.channel == "blind"} == {0}


def test_a_run_follows_only_the_edits_that_it_accepts_and_a_stop_empties_its_zones(start, model, listen, tmp_path):
    standing = synthetic.write_clip(tmp_path / "still.mp4", [synthetic.picture(0, 0)] * 1500)
    camera, everywhere = {"source": str(standing), "live": True, "fps": 5}, [[0, 0], [1, 0], [1, 1], [0, 1]]
    write_site(tmp_path, gate=camera | {"zones": {"old": everywhere}})
    out = listen(["det", "event"])
    options = "--track", "--publish", out.endpoint, "--wait-for-subscriber", "--format", "none"
    run = start("run", "-c", "site.yaml", "-m", model, *options)
    wait_for(lambda: out.of(Event), 90)
    write_site(tmp_path, renamed=camera | {"fps": "five"})
    run.wait_for_log("stays as it was")
    write_site(tmp_path, gate=camera | {"zones": {"old": everywhere, "new": everywhere}})
    wait_for(lambda: len(out.of(Event)) > 1)
    run.signal(signal.SIGTERM)
    run.wait(130)
    wait_for(lambda: len(out.of(Event)) > 3)
    told = [(event.name, event.type, event.reason) for event in out.of(Event)]
    assert told == [
        ("old", "enter", None),
        ("new", "enter", None),
        ("old", "exit", "stopped"),
        ("new", "exit", "stopped"),
    ]


def test_a_recount_follows_a_moved_line_and_applies_ignore(invoke, tmp_path):
    write_lines(tmp_path / "in.jsonl", walk(THERE_AND_BACK, changes={"channel": "0"}))
    recount = "track", "in.jsonl", "-c", "site.yaml", "--state", "state", "--camera", "gate"
    invoke(*recount)
    assert totals(invoke) == {("gate", what): 1 for what in ("in", "out", "enter", "exit")}
    write_site(tmp_path, gate=RULES | {"lines": {"door": [[0.1, 0], [0.1, 1]]}})
    invoke(*recount)
    assert totals(invoke) == {("gate", "enter"): 1, ("gate", "exit"): 1}
    write_site(tmp_path, gate=RULES | {"ignore": [[[0.58, 0], [1, 0], [1, 1], [0.58, 1]]]})
    invoke(*recount)
    assert totals(invoke) == {("gate", "in"): 1, ("gate", "out"): 1}


def test_a_recording_goes_on_across_its_files(invoke, tmp_path):
    frames = walk([700] * 10)
    for number, part in enumerate((frames[:5], frames[5:]), 1):
        write_lines(tmp_path / f"recording/0000000{number}_20260101T000000Z.jsonl", part, received=1.0)
    write_lines(tmp_path / "recording/00000003_20260101T000000Z.jsonl", [status("failed")], topic="status/gate/")
    invoke("track", "recording", "-c", "site.yaml", "--state", "state")
    assert [(event[2], event[-1]) for event in events_in(tmp_path / "state")] == [("enter", None), ("exit", "offline")]


def test_recordings_count_whole_in_any_order(invoke, tmp_path):
    frames = walk(THERE_AND_BACK * 2)
    write_lines(tmp_path / "monday.jsonl", frames[:30], received=1.0)
    write_lines(tmp_path / "friday.jsonl", frames[30:], received=2.0)
    invoke("track", "friday.jsonl", "monday.jsonl", "-c", "site.yaml", "--state", "state")
    assert set(totals(invoke).values()) == {2}


def test_the_service_counts_all_of_a_replay_and_gives_a_recounts_events(start, invoke, bus, tmp_path):
    write_lines(tmp_path / "in.jsonl", walk(THERE_AND_BACK * 100, changes={"file": "a.mp4"}))
    source = f"ipc://{bus}/in"
    service = start("track", source, "--publish", f"ipc://{bus}/out", "-c", "site.yaml", "--state", "live")
    start("replay", "in.jsonl", "--publish", source, "--wait-for-subscriber", "--speed", 10_000).wait()
    service.signal(signal.SIGTERM)
    service.wait()
    invoke("track", "in.jsonl", "-c", "site.yaml", "--state", "state")
    assert (events_in(tmp_path / "live"), set(totals(invoke).values())) == (events_in(tmp_path / "state"), {100})


def test_a_recounts_output_has_ids_and_events_and_can_be_counted_again(invoke, tmp_path):
    for folder, epoch in ("a", "1"), ("b", "2"):
        write_lines(tmp_path / folder / "in.jsonl", walk(THERE_AND_BACK, changes={"epoch": epoch}))
    for _ in range(2):
        invoke("track", "a", "b", "a", "-c", "site.yaml", "--state", "state", "-o", "out")
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["in.2.jsonl", "in.jsonl"]
    assert {item.track_id for frame in framebus.read("out") for item in frame.objects} == {1, 2}
    assert (tmp_path / "out/in.jsonl").read_text().count('"topic":"event/gate/"') == 4
    before = totals(invoke)
    invoke("track", "out", "-c", "site.yaml", "--state", "state")
    assert totals(invoke) == before == {("gate", what): 2 for what in ("in", "out", "enter", "exit")}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("r --state state", "no zones or lines for channel gate"),
        ("r -c site.yaml --state state --channel other", "no frame"),
        ("r -c site.yaml --state state --camera gaet", "no camera gaet. It has: gate"),
        ("r bad.jsonl -c site.yaml --state state -o out", "bad.jsonl, line 1"),
        ("r mine -c site.yaml --state state --camera gate", "several cameras, gate, yard"),
        ("r gone -c site.yaml --state state", "cannot read gone"),
        ("localhost:5555 --state state", "start like tcp://"),
        ("r tcp://127.0.0.1:1 --state state", "either endpoints"),
        ("r -c site.yaml", "would go nowhere"),
        ("r -c site.yaml -o r", "another folder"),
        ("r -c site.yaml -o mine", "is not from a recount"),
        ("--camera gate", "for stored results"),
    ],
)
def test_a_recount_that_cannot_be_done_says_why_and_changes_nothing(invoke, tmp_path, words, complaint):
    for folder, channel in ("r", "gate"), ("mine", "yard"):
        write_lines(tmp_path / folder / "in.jsonl", walk(THERE_AND_BACK), channel=channel)
    (tmp_path / "bad.jsonl").write_text("a,b\n1,2\n")
    invoke("track", "r", "-c", "site.yaml", "--state", "state")
    before = events_in(tmp_path / "state"), {path: path.read_bytes() for path in tmp_path.glob("*/*.jsonl")}
    with pytest.raises(UsageError, match=complaint):
        invoke("track", *words.split())
    assert (events_in(tmp_path / "state"), {path: path.read_bytes() for path in tmp_path.glob("*/*.jsonl")}) == before


def test_a_killed_recount_leaves_the_counts_as_they_were(start, invoke, tmp_path):
    write_lines(tmp_path / "in.jsonl", walk(THERE_AND_BACK * 30))
    invoke("track", "in.jsonl", "-c", "site.yaml", "--state", "state")
    before = events_in(tmp_path / "state")
    os.mkfifo(tmp_path / "pipe")
    recount = start("track", "in.jsonl", "pipe", "-c", "site.yaml", "--state", "state")
    with (tmp_path / "pipe").open("w"):  # it has been through the first file
        recount.kill()
    assert events_in(tmp_path / "state") == before
    invoke("track", "in.jsonl", "-c", "site.yaml", "--state", "state")
    assert events_in(tmp_path / "state") == before


def test_a_channel_with_no_rules_erases_nothing(invoke, tmp_path):
    write_lines(tmp_path / "in.jsonl", walk(THERE_AND_BACK) + walk(THERE_AND_BACK, changes={"channel": "yard"}))
    write_site(tmp_path, gate=RULES, yard=RULES)
    invoke("track", "in.jsonl", "-c", "site.yaml", "--state", "state")
    before = totals(invoke)
    write_site(tmp_path, gate=RULES)
    invoke("track", "in.jsonl", "-c", "site.yaml", "--state", "state")
    assert (totals(invoke), len(before)) == (before, 8)


def test_the_peak_is_of_those_who_were_there_at_once(invoke, tmp_path):
    """In each file, two people stand there one after the other, and vanish. The files were analysed side by side."""
    for name in "ab":
        frames = walk([650] * 25 + [None] * 5 + [950] * 25, 5, changes={"file": name, "epoch": name})
        write_lines(tmp_path / f"r/{name}.jsonl", frames)
    invoke("track", "r", "-c", "site.yaml", "--state", "state")
    rows = json.loads(invoke("report", "state", "--format", "json"))
    assert [(row["count"], row["peak_inside"]) for row in rows if row["type"] == "enter"] == [(4, 1)]
