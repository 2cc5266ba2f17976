from types import SimpleNamespace

import pytest

from infer_node.bus.catch_up import CatchUp


@pytest.mark.parametrize(
    ("interval", "buffered", "stall", "pace", "first"),
    [
        (0.08, 0, 0, 1, 0.64),
        (0.08, 0.3, 0, 1, 0.96),
        (0.08, 4, 0, 1, 4.8),  # a server that sends its last group of pictures first
        (0.08, 4, 0.3, 1, 5.12),  # and the decoder is held up after the first of them
        (2, 0.3, 0, 1, 4),
        (2, 0.1, 0, 1, 2),
        (0.2, 0, 0, 0.8, 6.4),  # a clock that runs fast
    ],
)
def test_the_first_frame_that_counts_is_read_in_real_time(interval, buffered, stall, pace, first):
    catch_up, frames = CatchUp(), []
    for index in range(100):
        pts, earliest = index * interval, buffered + stall * (index > 0) + index / 1000
        frames.append(SimpleNamespace(file=None, epoch="e", pts=pts, time=max(pts * pace, earliest)))
    found = next(frame for frame in frames if catch_up.is_over(frame))
    assert (found.pts, found.time) == pytest.approx((first, first * pace))


def test_a_file_has_nothing_to_catch_up_on():
    assert CatchUp().is_over(SimpleNamespace(file="a.mp4", pts=0.0))


def test_a_camera_that_hangs_up_after_each_picture_gets_through():
    catch_up = CatchUp()
    frames = [SimpleNamespace(file=None, epoch=str(number), pts=0.0, time=100.0 + number) for number in range(9)]
    assert next(frame for frame in frames if catch_up.is_over(frame)).time == 106
