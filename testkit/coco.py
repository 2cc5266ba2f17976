"""COCO AP of `framebus run`, by pycocotools."""

import contextlib
import io
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from testkit import COMMAND


def average_precision(coco: Path, options: Sequence[str], classes: int) -> tuple[float, float]:
    """AP and AP50, with a threshold of 0.01 and up to 100 objects an image.

    A model with 80 classes numbers COCO's categories in order. One with more uses COCO's own ids.
    """
    command = [*COMMAND, "run", "-i", str(coco / "val2017"), "--format", "jsonl", *options]
    lines = subprocess.run([*command, "--threshold", "0.01", "--max-objects", "100"], capture_output=True, check=True)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(coco / "instances_val2017.json"))
        ids = sorted(truth.getCatIds()) if classes == 80 else list(range(classes))
        found = [
            {
                "image_id": int(Path(result["file"]).stem),
                "category_id": ids[item["class_id"]],
                "bbox": [*item["box"][:2], item["box"][2] - item["box"][0], item["box"][3] - item["box"][1]],
                "score": item["score"],
            }
            for result in map(json.loads, lines.stdout.splitlines())
            for item in result["objects"]
        ]
        evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])
