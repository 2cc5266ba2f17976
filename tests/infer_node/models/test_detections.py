import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from common.geometry import Canvas, Rect
from framebus_tools.modelling.agreement import iou
from infer_node.models.filter import Filter
from infer_node.publish.results import wire_form
from tests.support.detections import detections, rows_of

sides = st.integers(1, 1024).map(lambda half: 2 * half)


@given(sides, sides, st.integers(1, 8192), st.integers(1, 8192))
def test_a_frames_own_corners_map_back_to_its_edges(canvas_width, canvas_height, width, height):
    canvas = Canvas(canvas_width, canvas_height, "letterbox")
    rect = canvas.place(width / height)
    assert canvas.holds(rect)
    assert not (rect.x | rect.y | rect.width | rect.height) & 1
    x1, y1, x2, y2 = rect.x, rect.y, rect.x + rect.width, rect.y + rect.height
    corners = [x1 / canvas_width, y1 / canvas_height, x2 / canvas_width, y2 / canvas_height]
    mapped = detections([0, 1, *corners]).to_source(canvas, rect, Rect(0, 0, width, height))
    assert mapped.boxes.tolist() == [[0, 0, width, height]]


def test_boxes_are_clipped_to_the_crop_and_those_in_the_padding_are_left_out():
    found = detections([3, 0.987654, -1, -1, 2, 2], [4, 0.5, 0, 0, 1, 0.1], [5, 0.5, 0.1, 0.5, 1 / 3, 0.6])
    objects = wire_form(found.to_source(Canvas(10, 10), Rect(0, 2, 10, 6), Rect(100, 0, 31, 18)), str)
    assert repr(objects[0]) == "{'box': [100.0, 0.0, 131.0, 18.0], 'score': 0.98765, 'class_id': 3, 'label': '3'}"
    assert [item["box"] for item in objects[1:]] == [[103.1, 9.0, 110.33, 12.0]]


@given(st.integers(0, 200), st.integers(1, 100), st.integers(0, 1000))
def test_nms_is_the_plain_greedy_one_within_each_class(count, most, seed):
    boxes = np.random.default_rng(seed).integers(1, 9, (count, 5)).tolist()
    rows = [[kind % 2, 1.0, x, y, x + width, y + height] for kind, x, y, width, height in boxes]
    kept = []
    for row in rows:
        kept += [row] * all(row[0] != other[0] or iou(row[2:], other[2:]) <= 0.5 for other in kept)
    assert rows_of(Filter(max_objects=most).apply(detections(*rows), 0.5)) == kept[:most]
