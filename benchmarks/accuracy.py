"""COCO AP through `framebus run`, beside each model's bare speed and the cost of its post-processing.

The AP is that of the keypoints or the masks, for a model that has them.
"""

import statistics
import time
from pathlib import Path

import av
import click
import numpy as np
import openvino as ov
from PIL import Image

from common.geometry import Rect
from decoder_node.picture.fitting import Fitter
from infer_node.models.filter import Filter
from infer_node.models.loading import load_detector
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import ModelSettings
from testkit.coco import Kind, average_precision


def timings(coco: Path, model: str) -> tuple[float, float]:
    """Mean seconds for one image, on all cores: of inference, and of post-processing to objects in source pixels."""
    core = ov.Core()
    detector = load_detector(core, ModelSettings(model=model))
    request = core.compile_model(for_nv12(detector, ov.Dimension(1), None), "CPU").create_infer_request()
    canvas, inference, postprocess = detector.canvas, list[float](), list[float]()
    for path in sorted((coco / "val2017").glob("*.jpg")):
        with Image.open(path) as image:
            planes, placement = Fitter().fit(av.VideoFrame.from_ndarray(np.array(image.convert("RGB"))), 1, canvas)
        whole, runs = Rect(0, 0, placement.width, placement.height), []
        for _ in range(3):
            began = time.perf_counter()
            request.infer(planes.arrays().as_batch(), share_outputs=True)
            inferred = time.perf_counter()
            (found,) = detector.detect([tensor.data for tensor in request.output_tensors], [Filter()])
            assert found is not None, "the model gives NaN"
            found.to_source(canvas, placement.rect, whole).with_masks()
            runs.append((inferred - began, time.perf_counter() - inferred))
        inference.append(statistics.median(run[0] for run in runs))
        postprocess.append(statistics.median(run[1] for run in runs))
    return statistics.mean(inference), statistics.mean(postprocess)


@click.command(help=__doc__)
@click.option("--coco", required=True, type=click.Path(exists=True, path_type=Path), help="With val2017 and its JSON.")
@click.argument("models", nargs=-1, required=True)
def main(coco: Path, models: tuple[str, ...]) -> None:
    print("| Model | AP / AP50, batch 1 | Batch 4 | Inference, ms | Post-processing |\n|---|---|---|---|---|")
    for model in models:
        detector = load_detector(ov.Core(), ModelSettings(model=model))
        scores, classes = ["", ""], len(detector.labels)
        kind: Kind = "keypoints" if detector.signature.keypoints else "segm" if detector.has_masks else "bbox"
        if classes >= 80 or detector.signature.keypoints == (17, 3):
            pairs = (average_precision(coco, ["-m", model, "-bs", size], classes, kind) for size in "14")
            scores = [f"{ap:.3f} / {ap50:.3f}" for ap, ap50 in pairs]
        inference, postprocess = timings(coco, model)
        print(f"| {detector.name} | {' | '.join(scores)} | {1000 * inference:.1f} | {postprocess / inference:.1%} |")


if __name__ == "__main__":
    main()
