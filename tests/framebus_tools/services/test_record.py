import os
import time

import pytest

import framebus
from framebus.stored import to_entry
from framebus_tools.services.record import Recording
from framebus_tools.settings import RecordSettings
from tests.support.stored import line

DAY = 86_400


@pytest.fixture
def start_recording(tmp_path):
    started = []

    def start(**limits):
        started.append(Recording(RecordSettings(output_dir=str(tmp_path), **limits)))
        return started[-1]

    yield start
    for recording in started:
        recording.close()


def write(recording, number, now=None):
    recording.write(to_entry(line(number)).message, now or time.time())


def kept(folder):
    return [item.frame for item in framebus.read(folder)]


@pytest.mark.parametrize(
    ("limits", "first"),
    [({}, 0), ({"keep_mb": 1, "keep_days": 1}, 0), ({"keep": 3}, 9), ({"keep": 1, "keep_mb": 1}, 11)],
)
def test_restarts_cost_history_only_where_files_are_counted(start_recording, tmp_path, limits, first):
    for number in range(12):
        recording = start_recording(**limits)
        recording.expire(time.time())
        write(recording, number)
        recording.close()
    assert kept(tmp_path) == list(range(first, 12))


def test_the_megabytes_are_never_exceeded_and_mostly_used(start_recording, tmp_path):
    recording, sizes = start_recording(keep_mb=0.02), []
    for number in range(300):
        write(recording, number)
        sizes.append(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert 14_500 < min(sizes[100:]) < max(sizes) <= 20_000
    assert kept(tmp_path) == list(range(kept(tmp_path)[0], 300))


def test_old_files_go_though_nothing_is_published_and_strangers_stay(start_recording, tmp_path):
    now, recording = time.time(), start_recording()
    (tmp_path / "notes.txt").write_text("mine")
    for number in range(2):
        write(recording, number)
        recording.close()
    for path, days in zip(sorted(tmp_path.iterdir()), (2.1, 1.9, 9), strict=True):
        os.utime(path, (now - days * DAY,) * 2)

    recording = start_recording(keep_days=2)
    recording.expire(now)
    write(recording, 2)
    assert kept(tmp_path) == [1, 2]
    recording.expire(now + DAY)
    assert kept(tmp_path) == [2]
    recording.expire(now + 3 * DAY)
    assert os.listdir(tmp_path) == ["notes.txt"]


def test_the_order_holds_when_the_clock_is_set_back_or_a_file_is_removed(start_recording, tmp_path):
    recording = start_recording(keep=3)
    for number in range(5):
        write(recording, number, time.time() - number * DAY)
        recording.close()
        if number == 2:
            min(tmp_path.iterdir()).unlink()
    assert kept(tmp_path) == [2, 3, 4]
