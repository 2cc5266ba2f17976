import pytest

from decoder_node.sources.timing import Pacer, RateLimit, Timeline


@pytest.mark.parametrize(
    ("stamps", "camera", "times"),
    [
        ([7.0, 7.1, 7.5], False, [0, 0.1, 0.5]),
        ([None, None, None], False, [0, 0.04, 0.08]),
        ([5.0, 5.1, 0.0, 0.1], False, [0, 0.1, 0.14, 0.24]),
        ([1.0, 1.0, 1.0], True, [0, 0.04, 0.08]),
        ([0.0, 3600.0], False, [0, 3600]),
        ([0.0, 3600.0], True, [0, 0.04]),
    ],
)
def test_time_starts_at_zero_and_never_goes_back(stamps, camera, times):
    assert list(map(Timeline(0.04, camera).advance, stamps)) == pytest.approx(times)


@pytest.mark.parametrize(
    ("rate", "fps", "count"), [(25, 5, 50), (25, 10, 100), (30, 30, 300), (10, 25, 100), (25, None, 250)]
)
def test_the_rate_limit_gives_the_rate_asked_for(rate, fps, count):
    limit = RateLimit(fps)
    assert sum(limit.admits(round(index / rate, 3)) for index in range(10 * rate)) == count


def test_a_pause_earns_no_burst():
    assert list(map(RateLimit(1).admits, [0, 60, 60.1, 60.2, 61])) == [True, True, False, False, True]


def test_pace_follows_the_source_and_forgives_a_hold_up():
    pace = Pacer()
    delays = [pace.delay(seconds, now) for seconds, now in [(0, 100), (0.5, 100.1), (1, 200), (1.5, 200)]]
    assert delays == pytest.approx([0, 0.4, 0, 0.5])
