"""MOTA of `framebus track` on MOTChallenge sequences, from their detections, by py-motmetrics."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import motmetrics
import numpy as np

from framebus import Frame, Subscriber
from framebus_tools.modelling.agreement import iou
from testkit import COMMAND


def score(sequence: Path) -> dict[str, float]:
    """The detections are replayed to `framebus track`, as 640×480 at 25 frames a second."""
    found, truth = (np.loadtxt(sequence / name / f"{name}.txt", delimiter=",") for name in ("det", "gt"))
    for table in (found, truth):
        table[:, 4:6] += table[:, 2:4]
    numbers, accumulator = range(1, int(truth[:, 0].max()) + 1), motmetrics.MOTAccumulator(auto_id=True)
    for frame in _tracked([found[found[:, 0] == number, 2:7].tolist() for number in numbers]):
        real = truth[truth[:, 0] == frame.frame + 1]
        overlaps = np.array([[iou(box, item.box) for item in frame.objects] for box in real[:, 2:6].tolist()])
        accumulator.update(
            real[:, 1], [o.track_id for o in frame.objects], np.where(overlaps < 0.5, np.nan, 1 - overlaps)
        )
    names = ["mota", "num_false_positives", "num_misses", "num_switches"]
    return dict(motmetrics.metrics.create().compute(accumulator, metrics=names, return_dataframe=False))


def _tracked(frames: list[list[list[float]]]) -> list[Frame]:
    common = {"v": 1, "channel": "mot", "node": "", "epoch": "", "time": 0.0, "width": 640, "height": 480, "file": ""}
    with tempfile.TemporaryDirectory() as folder, Subscriber(f"ipc://{folder}/out") as tracks:
        with (path := Path(folder, "det.jsonl")).open("w") as file:
            for index, rows in enumerate(frames):
                objects = [{"box": row[:4], "score": row[4], "class_id": 0, "label": "person"} for row in rows]
                print(
                    json.dumps(common | {"seq": index, "frame": index, "pts": index / 25, "objects": objects}),
                    file=file,
                )
        with subprocess.Popen([*COMMAND, "track", f"ipc://{folder}/in", "--publish", f"ipc://{folder}/out"]) as tracker:
            try:
                replay = "replay", path, "--publish", f"ipc://{folder}/in", "--wait-for-subscriber", "--speed", "10"
                while tracker.poll() is None and not Path(folder, "out").exists():
                    time.sleep(0.1)
                time.sleep(0.5)  # lets the subscriber connect
                subprocess.run([*COMMAND, *map(str, replay)], check=True, timeout=120)
                return [tracks.receive(30) for _ in frames]
            finally:
                tracker.terminate()
