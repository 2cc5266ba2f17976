"""Scores `framebus track` on MOTChallenge sequences, from their detections, by py-motmetrics."""

import json
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import motmetrics
import numpy as np

import framebus
from framebus_tools.modelling.agreement import iou
from testkit import COMMAND


def score(sequence: Path) -> dict[str, float]:
    """The detections are given to `framebus track`, as 640×480 at 25 frames a second."""
    found, truth = (np.loadtxt(sequence / name / f"{name}.txt", delimiter=",") for name in ("det", "gt"))
    for table in (found, truth):
        table[:, 4:6] += table[:, 2:4]
    numbers = range(1, int(truth[:, 0].max()) + 1)
    frames = _tracked([found[found[:, 0] == number, 2:7].tolist() for number in numbers])
    return compare(frames, [{int(row[1]): row[2:6].tolist() for row in truth[truth[:, 0] == n]} for n in numbers])


def compare(frames: Iterable[framebus.Frame], truth: Sequence[Mapping[int, list[float]]]) -> dict[str, float]:
    """Scores the people in a tracker's frames. `truth` has each frame's boxes, by id."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for frame in frames:
        real, people = truth[frame.frame], [item for item in frame.objects if item.label == "person"]
        overlaps = np.array([[iou(box, item.box) for item in people] for box in real.values()])
        accumulator.update([*real], [item.track_id for item in people], np.where(overlaps < 0.5, np.nan, 1 - overlaps))
    names = ["mota", "idf1", "num_false_positives", "num_misses", "num_switches"]
    return dict(motmetrics.metrics.create().compute(accumulator, metrics=names, return_dataframe=False))


def _tracked(frames: list[list[list[float]]]) -> list[framebus.Frame]:
    common = {"v": 1, "channel": "mot", "node": "", "epoch": "", "time": 0.0, "width": 640, "height": 480, "file": ""}
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "det.jsonl")).open("w") as file:
            for index, rows in enumerate(frames):
                objects = [{"box": row[:4], "score": row[4], "class_id": 0, "label": "person"} for row in rows]
                frame = common | {"seq": index, "frame": index, "pts": index / 25, "objects": objects}
                print(json.dumps(frame), file=file)
        subprocess.run([*COMMAND, "track", str(path), "-o", f"{folder}/tracked"], check=True, timeout=120)
        return list(framebus.read(f"{folder}/tracked"))
