import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.geometry import Canvas, Rect

sides = st.integers(1, 1024).map(lambda half: 2 * half)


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


@given(sides, sides, st.integers(1, 8192), st.integers(1, 8192))
def test_a_frames_own_corners_map_back_to_its_edges(canvas_width, canvas_height, width, height):
    canvas = Canvas(canvas_width, canvas_height, "letterbox")
    rect = canvas.place(width / height)
    assert canvas.holds(rect)
    assert not (rect.x | rect.y | rect.width | rect.height) & 1
    x1, y1, x2, y2 = rect.x, rect.y, rect.x + rect.width, rect.y + rect.height
    corners = [x1 / canvas_width, y1 / canvas_height, x2 / canvas_width, y2 / canvas_height]
    assert canvas.to_source(corners, rect, Rect(0, 0, width, height)) == [0, 0, width, height]


def test_a_clipped_box_is_still_floats():
    box = Canvas(10, 10).to_source([-1, -1, 2, 2], Rect(0, 0, 10, 10), Rect(0, 0, 30, 20))
    assert repr(box) == "[0.0, 0.0, 30.0, 20.0]"
