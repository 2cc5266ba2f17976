import av
import numpy as np
import pytest

from common.geometry import Canvas, Rect
from decoder_node.fitting import Fitter


@pytest.mark.parametrize(("pixel_aspect", "rect"), [(1, Rect(0, 16, 64, 32)), (2, Rect(0, 24, 64, 16))])
def test_a_letterbox_keeps_the_displayed_shape_and_pads_with_the_models_grey(pixel_aspect, rect):
    white = av.VideoFrame.from_ndarray(np.full((50, 100, 3), 255, np.uint8), "rgb24")
    (y, uv), placement = Fitter(Canvas(64, 64, "letterbox", 114)).fit(white, pixel_aspect)
    expected = np.full((64, 64), 114)
    expected[rect.y : rect.y + rect.height] = 235
    assert (placement.width, placement.height, placement.rect) == (100, 50, rect)
    assert np.array_equal(y, expected)
    assert np.all(uv == 128)
