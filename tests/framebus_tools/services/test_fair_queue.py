from framebus_tools.services.fair_queue import FairQueue
from tests.support.scenes import det, person


def crowd(number):
    return det(number, [person(100)] * 500, channel="crowd")


def test_a_quiet_camera_waits_for_at_most_one_frame_of_a_crowded_one():
    queue = FairQueue()
    for number in range(10):
        queue.put(crowd(number))
    assert queue.take().channel == "crowd"
    for number in range(30):
        queue.put(det(number, [person(100)]))
    taken = [(message.channel, message.frame) for message in iter(queue.take, None)]
    assert taken == [("gate", number) for number in range(30)] + [("crowd", number) for number in range(1, 10)]
    assert not queue


def test_a_full_queue_sheds_only_its_own_oldest_frames():
    queue = FairQueue()
    queue.put(det(0, []))
    for number in range(100):
        queue.put(crowd(number))
        queue.shed("crowd")
    taken = {(message.channel, message.frame) for message in iter(queue.take, None)}
    assert taken == {("gate", 0), *(("crowd", number) for number in range(81, 100))}
