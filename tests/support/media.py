"""Clips and models: most are made here, and the public ones are found in TEST_DATA."""

import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import openvino as ov
import pytest

from common.errors import FramebusError
from infer_node.models.files import catalogue
from infer_node.settings import NodeSettings
from testkit import synthetic
from tests.support.processes import program

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/released/fixtures"
DATA = Path(os.environ.get("TEST_DATA", ROOT.parent / "shared/data")).absolute()

# Intel's published output for cars_320x240.h265: the three cars that stand clear, in frames 0 and 1.
PUBLISHED = [
    [(204.99, 49.43, 296.43, 144.56), (91.26, 115.56, 198.41, 221.69), (36.50, 44.75, 111.34, 134.57)],
    [(206.96, 50.41, 299.54, 146.23), (93.81, 115.29, 200.86, 222.94), (37.78, 45.82, 113.29, 132.28)],
]


def data(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {name} in the folder TEST_DATA (see docs/testing.md)")
    return DATA / name


def cars():
    return data("clips/cars_320x240.h265")


def vehicle_model():
    return data("models/vehicle-detection-0200/FP16/vehicle-detection-0200.xml")


def reference_command():
    return ["run", "-i", ",".join([str(cars())] * 3), "-m", vehicle_model(), "-bs", 2, "-nr", 4, "-fr", 30]


def assert_published_boxes(results):
    """Each channel has the six boxes within 3 px, and 4 or 5 boxes in each of the two frames."""
    checked = [result for result in results if result["frame"] < 2]
    assert len(checked) == 2 * len({result["channel"] for result in results}) > 0
    for result in checked:
        boxes = np.array([item["box"] for item in result["objects"]])
        assert len(boxes) in (4, 5)
        for published in PUBLISHED[result["frame"]]:
            assert np.abs(boxes - published).max(axis=1).min() <= 3


def assert_own_pixels(results, channel=None):
    """Every result of a synthetic clip was computed from that very frame."""
    assert results
    for result in results:
        own = int(result["channel"]) if channel is None else channel
        assert synthetic.read_back(result) == (own % 9, result["frame"] % synthetic.POSITIONS), result


def assert_in_step(results, channel):
    """A camera is joined anywhere in its loop, but within an epoch its pixels keep step with `frame`."""
    assert results
    offsets = {}
    for result in results:
        row, position = synthetic.read_back(result)
        offset = (position - result["frame"]) % synthetic.POSITIONS
        assert (row, offset) == (channel, offsets.setdefault(result["epoch"], offset))


def ffmpeg(*arguments):
    """Its last argument, the output, is returned."""
    subprocess.run([program("ffmpeg"), "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def frames_of(results, channel):
    return [result["frame"] for result in results if result["channel"] == str(channel)]


def save(model, path):
    ov.save_model(model, path, compress_to_fp16=False)
    return path


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save(synthetic.square_finder(), tmp_path_factory.mktemp("model") / "squares.xml")


@pytest.fixture(scope="session")
def slow_model(tmp_path_factory):
    return save(synthetic.square_finder(ballast=3), tmp_path_factory.mktemp("model") / "slow.xml")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """clip(channel, frames) is a synthetic clip."""
    folder = tmp_path_factory.mktemp("clips")

    @functools.cache
    def make(channel=0, frames=25):
        pictures = (synthetic.picture(channel, index) for index in range(frames))
        return synthetic.write_clip(folder / f"{channel}-{frames}.mp4", pictures)

    return make


@pytest.fixture(scope="session")
def inputs(clip):
    """inputs(7, 5) is the options for two channels, of 7 and 5 frames."""
    return lambda *lengths: [word for channel, frames in enumerate(lengths) for word in ("-i", clip(channel, frames))]


@pytest.fixture
def site(tmp_path, model, clip):
    """site(a=0, b=1) writes, or edits, a site whose cameras loop those channels' clips. A mapping adds keys.

    A first argument holds keys for the top of the file.
    """

    def write(top=(), /, **cameras):
        entries = {name: {"clip": value} if isinstance(value, int) else dict(value) for name, value in cameras.items()}
        for entry in entries.values():
            entry.setdefault("source", str(clip(entry.pop("clip", 0), 100)))
        path = tmp_path / "site.yaml"
        path.write_text(json.dumps({"model": str(model), "live": True, "loop": True, **dict(top), "cameras": entries}))
        path.chmod(0o644)
        return path

    return write


@pytest.fixture(scope="session")
def detr_cache(request):
    """A --cache-dir that has detr-resnet-50. It is 167 MB, so it is kept between runs."""
    cache = request.config.cache.mkdir("models")
    try:
        catalogue.locate(NodeSettings(model="detr-resnet-50", cache_dir=str(cache)))
    except FramebusError as error:
        pytest.skip(f"needs detr-resnet-50: {error}")
    return cache
