import math

from infer_node.stage.scheduler import Scheduler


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
    assert (scheduler.close(queue), scheduler.due()) == (2, math.inf)
