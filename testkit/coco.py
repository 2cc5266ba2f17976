"""COCO AP of `framebus run`, by pycocotools."""

import contextlib
import io
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from testkit import COMMAND

Kind = Literal["bbox", "keypoints", "segm"]


def average_precision(coco: Path, options: Sequence[str], classes: int, kind: Kind = "bbox") -> tuple[float, float]:
    """AP and AP50, with a threshold of 0.01 and up to 100 objects an image.

    A model with up to 80 classes numbers COCO's categories in order. One with more uses COCO's own ids.
    """
    command = [*COMMAND, "run", "-i", str(coco / "val2017"), "--format", "jsonl", *options]
    lines = subprocess.run([*command, "--threshold", "0.01", "--max-objects", "100"], capture_output=True, check=True)
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(coco / f"{'person_keypoints' if kind == 'keypoints' else 'instances'}_val2017.json"))
        ids = sorted(truth.getCatIds()) if classes <= 80 else list(range(classes))
        found = [
            {
                "image_id": int(Path(result["file"]).stem),
                "category_id": ids[item["class_id"]],
                "score": item["score"],
                **_shape(item, result["width"], result["height"], kind),
            }
            for result in map(json.loads, lines.stdout.splitlines())
            for item in result["objects"]
        ]
        evaluation = COCOeval(truth, truth.loadRes(found), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(evaluation.stats[0]), float(evaluation.stats[1])


def _shape(item: dict[str, Any], width: int, height: int, kind: Kind) -> dict[str, object]:
    x1, y1, x2, y2 = item["box"]
    if kind == "bbox":
        return {"bbox": [x1, y1, x2 - x1, y2 - y1]}
    if kind == "keypoints":
        return {"keypoints": [value for keypoint in item["keypoints"] for value in keypoint]}
    size, counts = item["mask"]["size"], item["mask"]["counts"]
    bordered = np.pad(np.repeat(np.arange(len(counts), dtype=np.uint8) % 2, counts).reshape(size, order="F"), 1)
    rows, columns = _cells(y1, y2, size[0], height), _cells(x1, x2, size[1], width)
    return {"segmentation": rle.encode(bordered.T[columns][:, rows].T.copy(order="F"))}


def _cells(start: float, end: float, cells: int, pixels: int) -> np.ndarray:
    """For each pixel of the frame, the cell of a bordered mask that its middle lies in."""
    return np.asarray(np.floor((np.arange(pixels) + 0.5 - start) / (end - start) * cells).clip(-1, cells) + 1, int)
