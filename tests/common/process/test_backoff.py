from common.process.backoff import Backoff


def test_back_off_grows_to_a_cap_with_jitter():
    backoff = Backoff(first=0.25, cap=2)
    pauses = [backoff.next_pause() for _ in range(2000)]
    assert pauses[0] <= 0.25
    assert 1 <= min(pauses[3:]) < max(pauses) <= 2
