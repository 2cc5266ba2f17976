import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decoder_node.sources.timing import CameraTimeline, Pacer, RateLimit, Timeline


@pytest.mark.parametrize(
    ("stamps", "may_jump", "times"),
    [
        ([7.0, 7.1, 7.5], False, [0, 0.1, 0.5]),
        ([None, None, None], False, [0, 0.04, 0.08]),
        ([5.0, 5.1, 0.0, 0.1], False, [0, 0.1, 0.14, 0.24]),
        ([1.0, 1.0, 1.0], True, [0, 0.04, 0.08]),
        ([0, 0.04, 0.04, 0.08, 0.12], False, [0, 0.04, 0.08, 0.081, 0.12]),
        ([0, 0.04, 0.04, 0.12], False, [0, 0.04, 0.08, 0.12]),
        ([0, 0.08, 0.04, 0.12, 0.16], False, [0, 0.08, 0.12, 0.121, 0.16]),
        ([0, 0, 0, 0.12, 0.12, 0.12, 0.24], False, [0, 0.04, 0.08, 0.12, 0.16, 0.2, 0.24]),
        ([0, 0, 0, 0, 0, 0.04, 0.08], False, [0, 0.04, 0.08, 0.12, 0.16, 0.161, 0.162]),
        ([0, *[None] * 4, 0.04, 0.2], True, [0, 0.04, 0.08, 0.12, 0.16, 0.161, 0.2]),
        ([0, 0.01, 0.01, 0.03, 0.04], False, [0, 0.01, 0.02, 0.03, 0.04]),
        ([0.0, 3600.0], False, [0, 3600]),
        ([0.0, 3600.0], True, [0, 0.04]),
    ],
)
def test_time_starts_at_zero_and_never_goes_back(stamps, may_jump, times):
    assert list(map(Timeline(0.04, may_jump).advance, stamps)) == pytest.approx(times)


@pytest.mark.parametrize(
    ("rate", "fps", "count"), [(25, 5, 50), (25, 10, 100), (30, 30, 300), (10, 25, 100), (25, None, 250)]
)
def test_the_rate_limit_gives_the_rate_asked_for(rate, fps, count):
    limit = RateLimit(fps)
    assert sum(limit.admits(round(index / rate, 3)) for index in range(10 * rate)) == count


@given(st.lists(st.none() | st.integers(0, 40).map(lambda n: n / 25)), st.booleans())
def test_a_recordings_time_rises_whatever_its_timestamps(stamps, may_jump):
    times = list(map(Timeline(0.04, may_jump).advance, stamps))
    assert all(a < b for a, b in itertools.pairwise(times))


@given(st.lists(st.sampled_from([0, 0.01, 0.04, 1]), max_size=20), st.sampled_from([0.04, 1]))
def test_repeated_timestamps_shift_no_later_frame_however_the_rate_varies(steps, interval):
    stamps = [0, *itertools.accumulate(steps), 100]
    assert list(map(Timeline(interval, may_jump=False).advance, stamps))[-1] == pytest.approx(100)


def test_with_no_limit_no_frame_is_left_out():
    assert all(map(RateLimit(None).admits, [0, 2, 1]))


def test_a_pause_earns_no_burst():
    assert list(map(RateLimit(1).admits, [0, 60, 60.1, 60.2, 61])) == [True, True, False, False, True]


def test_pace_follows_the_source_and_forgives_a_hold_up():
    pace = Pacer()
    delays = [pace.delay(seconds, now) for seconds, now in [(0, 100), (0.5, 100.1), (1, 200), (1.5, 200)]]
    assert delays == pytest.approx([0, 0.4, 0, 0.5])


def timed(stamps, arrivals, busy=0.1):
    """Each frame's time, and whether it went by arrival. We are `busy` for that share of the time between two."""
    timeline, times, by_arrival = CameraTimeline(0.04, stamped=True), [], []
    for stamp, arrival, before in zip(stamps, arrivals, [arrivals[0], *arrivals], strict=False):
        timeline.note_packet(stamp, arrival, (arrival - before) * (1 - busy))
        times.append(timeline.advance(stamp))
        by_arrival.append(timeline.by_arrival)
    return times, by_arrival


STAMPS = [index / 25 for index in range(750)]


@pytest.mark.parametrize(
    ("arrivals", "busy"),
    [
        (sorted(stamp + random.Random(stamp).uniform(0, 0.4) for stamp in STAMPS), 0.1),
        ([max(stamp, 14) if stamp > 10 else stamp for stamp in STAMPS], 0.1),
        ([max(stamp, 8) for stamp in STAMPS], 0.1),
        ([stamp * 1.5 for stamp in STAMPS], 1),
    ],
    ids=["jitter", "a stall", "a backlog at first", "we are too slow"],
)
def test_true_timestamps_are_kept_whatever_the_network_does(arrivals, busy):
    assert timed(STAMPS, arrivals, busy)[0] == pytest.approx(STAMPS)


@pytest.mark.parametrize(
    ("stamps", "rate"), [(STAMPS, 5), (STAMPS, 20), ([None] * 750, 10), ([7.0] * 750, 10), (list(map(int, STAMPS)), 25)]
)
def test_with_slow_or_missing_timestamps_time_catches_up_with_the_clock(stamps, rate):
    times, _ = timed(stamps, [100 + index / rate for index in range(750)])
    assert times == sorted(set(times))
    assert times[-1] - times[200] == pytest.approx(549 / rate)
    assert times[-1] == pytest.approx(749 / rate, abs=0.35)


def test_timestamps_are_trusted_again_once_they_keep_pace():
    _, by_arrival = timed(STAMPS, [stamp + min(stamp, 10) for stamp in STAMPS])
    assert (by_arrival[0], by_arrival[200], by_arrival[-1]) == (False, True, False)


def test_a_camera_may_send_a_picture_a_minute():
    assert timed([0, 60, 120], [5, 65, 125])[0] == [0, 60, 120]


def test_arrival_times_that_jitter_lose_no_frame_to_fps():
    limit = RateLimit(5)
    assert all(limit.admits(index / 5 + random.Random(index).uniform(0, 0.09), jitters=True) for index in range(500))
