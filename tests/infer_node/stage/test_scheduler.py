import math

import pytest

from infer_node.stage.scheduler import Scheduler, share_device


def fill(scheduler, queue, frames, now=0):
    return [scheduler.offer(queue, frame, now) for frame in frames]


def test_a_full_batch_leaves_at_once_with_a_frame_from_each_channel_in_turn():
    scheduler = Scheduler(batch_size=4, requests=2, batch_wait=1)
    for frames in ("abcde", "12", "X"):
        fill(scheduler, scheduler.open(live=False), frames)
    assert [scheduler.take(0) for _ in range(3)] == [list("a1Xb"), list("2cde"), []]


def test_a_short_batch_leaves_when_its_oldest_frame_has_waited():
    scheduler = Scheduler(batch_size=4, requests=1, batch_wait=1)
    assert scheduler.due() == math.inf
    fill(scheduler, scheduler.open(live=True), "a", now=10)
    fill(scheduler, scheduler.open(live=True), "b", now=10.9)
    assert (scheduler.due(), scheduler.take(10.99), scheduler.take(11)) == (11, [], ["a", "b"])


@pytest.mark.parametrize(("frames", "sizes"), [(1, [1]), (3, [2, 1]), (7, [2, 2, 2, 1]), (8, [8]), (11, [8, 2, 1])])
def test_a_short_batch_is_split_into_sizes_that_need_no_padding(frames, sizes):
    scheduler = Scheduler(batch_size=8, requests=8, batch_wait=1, short_sizes=[1, 2])
    fill(scheduler, scheduler.open(live=False), range(frames))
    batches = list(iter(lambda: scheduler.take(1), []))
    assert [len(batch) for batch in batches] == sizes
    assert [frame for batch in batches for frame in batch] == list(range(frames))


def test_while_no_request_is_free_a_newer_frame_inherits_deadline_and_turn():
    scheduler = Scheduler(batch_size=3, requests=1, batch_wait=1)
    file, early, late = scheduler.open(live=False), scheduler.open(live=True), scheduler.open(live=True)
    fill(scheduler, file, "xyz")
    assert scheduler.take(0) == list("xyz")
    fill(scheduler, early, "a", now=1)
    fill(scheduler, late, "1", now=2)
    assert fill(scheduler, early, "bc", now=3) == ["a", "b"]
    scheduler.request_finished()
    assert (scheduler.due(), scheduler.take(2)) == (2, ["c", "1"])


def test_a_burst_from_a_camera_fills_a_batch_while_a_request_is_free():
    scheduler = Scheduler(batch_size=3, requests=1, batch_wait=1)
    assert fill(scheduler, scheduler.open(live=True), "abc") == [None] * 3
    assert scheduler.take(0) == list("abc")


def test_one_file_can_fill_every_request():
    scheduler = Scheduler(batch_size=8, requests=4, batch_wait=1)
    queue = scheduler.open(live=False)
    fill(scheduler, queue, range(queue.budget))
    assert [len(scheduler.take(0)) for _ in range(5)] == [8, 8, 8, 8, 0]


def test_a_closed_lane_leaves_nothing_behind():
    scheduler = Scheduler(batch_size=4, requests=1, batch_wait=0)
    queue = scheduler.open(live=False)
    fill(scheduler, queue, "ab")
    scheduler.close(queue)
    assert (scheduler.channels, scheduler.due()) == (0, math.inf)


@pytest.mark.parametrize(
    ("frames", "running"),
    [
        ([[99], [99]], [4, 4]),
        ([[99, 99, 99], [99]], [6, 2]),
        ([[99] * 50, [99]], [8, 1]),
        ([[99], [0, 0, 0]], [8, 0]),
        ([[99], [1, 0, 1]], [6, 2]),
    ],
)
def test_stages_share_the_device_by_their_channels_and_leave_none_of_it_idle(frames, running):
    """`frames` has each stage's channels, and how many frames wait in each."""
    schedulers = [Scheduler(batch_size=1, requests=8, batch_wait=0) for _ in frames]
    for scheduler, channels in zip(schedulers, frames, strict=True):
        for count in channels:
            fill(scheduler, scheduler.open(live=False), range(count))
    share_device(schedulers)
    assert [sum(len(scheduler.take(0)) for _ in range(9)) for scheduler in schedulers] == running


def test_a_stage_that_wakes_starts_at_once_and_the_busy_one_backs_off():
    busy, quiet = schedulers = [Scheduler(batch_size=1, requests=4, batch_wait=0) for _ in range(2)]
    fill(busy, busy.open(live=False), range(20))
    queue = quiet.open(live=False)
    share_device(schedulers)
    assert [busy.take(0) for _ in range(5)] == [[0], [1], [2], [3], []]
    fill(quiet, queue, "abc")
    busy.request_finished()
    share_device(schedulers)
    assert ([quiet.take(0) for _ in range(3)], busy.take(0)) == ([["a"], ["b"], []], [])
