"""The checks that decide whether a GPU is trusted, on pixels that the CPU made."""

import av
import numpy as np
import openvino as ov
import pytest
from av.video.reformatter import Interpolation

from common.bus.layout import Planes
from common.errors import FramebusError
from common.geometry import Canvas
from common.gpu.comparison import TOLERANCE, difference
from decoder_node.picture.fitting import Fitter
from infer_node.memory import probe
from infer_node.memory.memfd import MemfdMemory
from tests.support.media import cars

CANVAS = Canvas(300, 300)
FAULTS = {
    "blank": lambda y, uv: (0 * y, 0 * uv),
    "wrong pitch": lambda y, uv: (np.resize(y[:, :-8], y.shape), uv),
    "tiled": lambda y, uv: (y.reshape(15, 20, 15, 20).swapaxes(1, 2).reshape(y.shape), uv),
    "U and V swapped": lambda y, uv: (y, uv.reshape(150, -1, 2)[..., ::-1].reshape(uv.shape)),
}


def verify(spoil):
    importer = MemfdMemory(ov.Core(), "CPU").importer(CANVAS)
    imported = importer.imported
    importer.imported = lambda pictures: imported(spoil(pictures))
    probe.verify(importer)


def test_the_probe_passes_the_right_pixels_and_only_in_the_right_order():
    verify(list)
    with pytest.raises(FramebusError, match="came back wrong"):
        verify(reversed)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_probe_fails_spoilt_pixels(fault):
    with pytest.raises(FramebusError, match="came back wrong"):
        verify(lambda pictures: [Planes(*FAULTS[fault](*picture)) for picture in pictures])


def test_a_first_picture_may_come_from_another_scaler_but_not_be_spoilt():
    with av.open(cars()) as container:
        frame = next(container.decode(video=0))
    expected, placement = Fitter().fit(frame, 1, CANVAS)
    other = frame.reformat(300, 300, "nv12", interpolation=Interpolation.POINT).to_ndarray()
    assert difference(expected, Planes(other[:300], other[300:]), placement.rect) < TOLERANCE / 2
    for fault in ("blank", "wrong pitch", "tiled"):
        assert difference(expected, Planes(*FAULTS[fault](*expected)), placement.rect) > TOLERANCE
