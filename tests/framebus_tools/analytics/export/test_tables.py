"""CSV and MOTChallenge, and what all formats share."""

import csv
import os
import signal
import sys

import motmetrics
import pytest

import framebus
from tests.support.exports import refusal, result, store, thing
from tests.support.media import RELEASED
from tests.support.processes import wait_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:motmetrics")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def walker(frames=10, **more):
    return [result(n, thing((10 + 3 * n, 20, 50 + 3 * n, 100)), **more) for n in range(frames)]


def test_csv_has_a_row_for_each_object(export):
    tracked = result(5, thing((-1.5, 2, 3, 4), track_id=7), untracked=[thing(label="dog", class_id=2)], recorded=9.5)
    first, second = rows_of(export([result(4), tracked], "csv", "out.csv"))
    assert list(first.items()) == [
        *{"channel": "0", "file": "gate.mp4", "epoch": "e-0", "frame": "5", "pts": "0.2", "time": "1000.0"}.items(),
        *{"recorded": "9.5", "width": "320", "height": "240", "label": "person", "class_id": "0"}.items(),
        *{"score": "0.9", "x1": "-1.5", "y1": "2.0", "x2": "3.0", "y2": "4.0", "track_id": "7"}.items(),
    ]
    assert (second["label"], second["track_id"]) == ("dog", "")
    with_empty = rows_of(export([result(4), tracked], "csv", "out.csv", "--empty-frames"))
    assert [(row["frame"], row["label"]) for row in with_empty] == [("4", ""), ("5", "person"), ("5", "dog")]


def test_an_export_says_what_a_doze_left_out(export, caplog):
    export(walker(), "csv", "out.csv")
    assert "dozed" not in caplog.text
    rows = rows_of(export([*walker(2), result(300, thing(), reused=True, dozing=True)], "csv", "out.csv"))
    assert [row["frame"] for row in rows] == ["0", "1", "300"]
    assert "where a channel dozed, it has only key frames" in caplog.text


def test_labels_and_names_stay_text(export):
    labels = ["=1+1", "@SUM(A1)", 'a,"b"\nc', "人"]
    frame = result(0, *(thing(label=label) for label in labels), channel="-1-1", file="+gate.mp4", epoch="=e")
    rows = rows_of(export([frame], "csv", "out.csv"))
    assert [row["label"] for row in rows] == ["'=1+1", "'@SUM(A1)", *labels[2:]]
    assert (rows[0]["channel"], rows[0]["file"], rows[0]["epoch"]) == ("'-1-1", "'+gate.mp4", "'=e")


@pytest.mark.parametrize("name", ["results", "recording"])
def test_what_was_released_exports(export, name):
    objects = sum(len(frame.objects) + len(frame.raw.get("untracked", ())) for frame in framebus.read(RELEASED / name))
    assert len(rows_of(export(RELEASED / name, "csv", "out.csv"))) == objects > 0


def test_a_recording_gives_each_frame_once_and_prefers_the_trackers(export, tmp_path):
    plain, tracked = (result(1, thing(**ids), file=None) for ids in ({}, {"track_id": 3}))
    store(tmp_path / "rec/00000001_20260101T000000Z.jsonl", [result(0, thing(), file=None), plain])
    store(tmp_path / "rec/00000002_20260101T000100Z.jsonl", [tracked, plain])
    assert [(row["frame"], row["track_id"]) for row in rows_of(export("rec", "csv", "a.csv"))] == [
        ("0", ""),
        ("1", "3"),
    ]


def test_mot_is_read_by_motmetrics_with_the_same_boxes(export):
    frames = [result(n, thing((10 + n, 20, 50 + n, 100), track_id=4), untracked=[thing()]) for n in range(3)]
    table = motmetrics.io.loadtxt(export(frames, "mot", "gate.txt"), fmt="mot15-2D")
    assert table.index.tolist() == [(1, 4), (2, 4), (3, 4)]
    assert table[["X", "Y", "Width", "Height", "Confidence"]].values.tolist() == [
        [x, 20, 40, 80, 0.9] for x in (10, 11, 12)
    ]


def test_mot_tracks_untracked_results_and_scores(export, tmp_path):
    truth = tmp_path / "gt.txt"
    truth.write_text("".join(f"{n + 1},1,{11 + 3 * n},21,40,80,1,-1,-1,-1\n" for n in range(10)))
    real, found = (motmetrics.io.loadtxt(path) for path in (truth, export(walker(), "mot", "gate.txt")))
    events = motmetrics.utils.compare_to_groundtruth(real, found, "euc", ["X", "Y", "Width", "Height"], distth=16)
    scores = motmetrics.metrics.create().compute(events, metrics=["mota", "num_switches"], return_dataframe=False)
    assert scores == {"mota": pytest.approx(0.9), "num_switches": 0}  # an object has no id in its first frame


def test_mot_says_what_would_lower_the_score(export, caplog):
    frames = [result(n, thing(track_id=1), thing(label="car", track_id=2)) for n in (0, 5)]
    export(frames, "mot", "gate.txt")
    assert "2 of 6 frames were analysed" in caplog.text
    assert "all count alike: car, person" in caplog.text


def test_only_tracking_needs_the_extra(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with refusal("the extra `track`"):
        export(walker(), "mot", "gate.txt")
    assert export([result(0, thing(track_id=1))], "mot", "gate.txt").read_text().startswith("1,1,")
    assert len(rows_of(export(walker(), "csv", "out.csv"))) == 10


def test_each_sequence_gets_a_file_of_its_own(export):
    files = ["a/gate.mp4", "b/Gate.mp4", "gate.2.mp4", "../...mp4", None]
    frames = [result(0, thing(track_id=n), channel=f"c{n}", file=file) for n, file in enumerate(files)]
    frames += [result(n, thing(track_id=5), file=f"MOT17-02/img1/{n}.jpg", pts=None) for n in (0, 1)]
    with refusal("6 sequences .* give -o a folder"):
        export(frames, "mot", "all.txt")
    ids = {path.name: path.read_text().split(",")[1] for path in export(frames, "mot", "all").iterdir()}
    assert ids == {
        "gate.txt": "0",
        "Gate.2.txt": "1",
        "gate.2.2.txt": "2",
        "_.txt": "3",
        "c4.txt": "4",
        "MOT17-02.txt": "5",
    }
    assert export(frames, "mot", "one.txt", "--channel", "c1").read_text().startswith("1,1,")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["csv", "results.jsonl"], "is an input"),
        (["csv", "link"], "is an input"),
        (["csv", "gate.mp4"], "is an input"),
        (["mot", "site.yaml", "-c", "site.yaml", "--camera", "gate"], "is an input"),
        (["csv", "."], "is a folder"),
        (["csv", ""], "-o is empty"),
        (["csv", "gate.mp4/out.csv"], "a file is in the way"),
        (["csv", "/dev/full"], "No space left"),
        (["csv", "out", "--channel", "yard"], "no channel yard, only 0"),
        (["csv", "out", "--dataset"], "only for --format coco"),
        (["mot", "out", "-c", "site.yaml"], "no camera 0: say with --camera"),
        (["mot", "out", "-c", "site.yaml", "--camera", "yard"], "no camera yard. It has: gate"),
        (["mot", "out", "--camera", "gate"], "needs -c"),
    ],
)
def test_a_refusal_changes_nothing(export, tmp_path, arguments, complaint):
    results = store(tmp_path / "results.jsonl", walker())
    (tmp_path / "link").hardlink_to(results)
    (tmp_path / "gate.mp4").write_text("footage")
    (tmp_path / "site.yaml").write_text("cameras: {gate: gate.mp4}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with refusal(complaint):
        export(results, *arguments)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("text", "complaint"), [(None, "No such file"), ("", "no frame to export"), ("a,b\n", "line 1 is not a message")]
)
def test_bad_results_are_named(export, tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "bad.jsonl").write_text(text)
    with refusal(complaint):
        export("bad.jsonl", "csv", "out.csv")


def test_a_stop_leaves_the_earlier_export(start, tmp_path):
    results, output = store(tmp_path / "results.jsonl", walker()), tmp_path / "out/coco.json"
    output.parent.mkdir()
    output.write_text("good")
    os.mkfifo(endless := tmp_path / "truth.json")
    process = start("export", results, "--format", "coco", "-o", output, "--annotations", endless)
    wait_for(lambda: list(output.parent.glob(".export-*/coco.json")))
    process.signal(signal.SIGTERM)
    process.wait(130)
    assert (os.listdir(output.parent), output.read_text()) == (["coco.json"], "good")
