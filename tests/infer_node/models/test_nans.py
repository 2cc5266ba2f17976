"""A NaN is an error of its own frame, and never an empty picture."""

import av
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from decoder_node.picture.fitting import Fitter
from infer_node.memory.memfd import MemfdMemory
from infer_node.models.filter import Filter
from infer_node.models.loading import load_detector
from infer_node.settings import NodeSettings
from infer_node.stage.engine import Engine
from infer_node.stage.plan import make_plan
from testkit import synthetic
from tests.support import families
from tests.support.media import frames_of, save

WHITE = (255, 255, 255)


def overflowing(model):
    """The model, with NaN in what it makes of a picture that has a white square."""
    quotients = [node.output(0) for node in model.get_ops() if node.get_type_name() == "Divide"]
    (colour,) = [value for value in quotients if list(value.shape) == [1, 3]]
    readers = colour.get_target_inputs()
    root = ops.sqrt(ops.subtract(np.float32(0.6), ops.reduce_min(colour, [1], True)))
    spoilt = ops.add(colour, root * np.float32([1e-6]))
    for reader in readers:
        reader.replace_source_output(spoilt.output(0))
    return model


@pytest.mark.parametrize("build", [synthetic.square_finder, families.yolov8, families.yolov5, families.yolox])
def test_a_nan_costs_only_its_own_place_in_the_batch(build, tmp_path):
    core, settings = ov.Core(), NodeSettings(model=str(save(overflowing(build()), tmp_path / "m.xml")), batch_size=3)
    detector = load_detector(core, settings, 3)
    importer = MemfdMemory(core, "CPU").importer(detector.canvas)
    frames = [synthetic.picture(0, 0), synthetic.picture(0, 1, WHITE), synthetic.picture(0, 2)]
    pictures = [Fitter().fit(av.VideoFrame.from_ndarray(each), 1, detector.canvas)[0].arrays() for each in frames]
    with importer.imported(pictures) as buffers:
        outputs = Engine(detector, importer, make_plan(core, settings)).run(buffers)
    assert [found and len(found) for found in detector.detect(outputs, [Filter()] * 3)] == [1, None, 1]


def test_a_run_counts_those_frames_names_the_fix_and_fails_their_file(analyse, clip, tmp_path):
    pictures = [synthetic.picture(0, n, WHITE) if n % 3 == 1 else synthetic.picture(0, n) for n in range(12)]
    spoilt = synthetic.write_clip(tmp_path / "spoilt.mp4", pictures)
    model = save(overflowing(synthetic.square_finder()), tmp_path / "m.xml")
    run = analyse("-i", spoilt, "-i", clip(1), "-m", model, "-bs", 4, status=1)
    assert frames_of(run.results, 0) == [n for n in range(12) if n % 3 != 1]
    assert frames_of(run.results, 1) == list(range(25))
    assert "m gives NaN for channel 0, and those frames count as errors" in run.log
    assert "--precision f32" in run.log
    assert "inference failed on 4 frames" in run.log
