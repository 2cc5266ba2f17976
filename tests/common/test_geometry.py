import pytest

from common.geometry import Canvas, Rect


@pytest.mark.parametrize(
    ("canvas", "aspect", "rect"),
    [
        (Canvas(256, 256), 16 / 9, Rect(0, 0, 256, 256)),
        (Canvas(640, 640, "letterbox"), 16 / 9, Rect(0, 140, 640, 360)),
        (Canvas(416, 416, "letterbox", anchor="top-left"), 1 / 2, Rect(0, 0, 208, 416)),
        (Canvas(64, 64, "letterbox"), 8192, Rect(0, 30, 64, 2)),
    ],
)
def test_placement(canvas, aspect, rect):
    assert canvas.place(aspect) == rect
