from types import SimpleNamespace

from common.process import clock


def test_a_pause_counts_as_one_step(monkeypatch):
    moments = iter([100, 100.25, 100.5, 115.5, 115.75])
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(moments)))
    running_time = clock.RunningClock()
    assert [running_time() for _ in range(4)] == [0.25, 0.5, 1, 1.25]
