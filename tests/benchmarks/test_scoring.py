"""How the results of real cameras are judged."""

import pytest

from benchmarks import capacity as search
from benchmarks.camera_footage import ARRIVALS, QUIET
from benchmarks.capacity import next_count
from benchmarks.scoring import Result, boxes_kept, first_sightings, is_walker, unanswered_frames

CAR = {"class_id": 0, "score": 0.9, "box": [240, 470, 500, 890]}


def walker(x):
    return {"class_id": 1, "score": 0.9, "box": [x, 500, x + 100, 700]}


def test_a_result_holds_until_the_next_and_never_counts_for_earlier_frames():
    plain = [Result(0, 0, [CAR]), *(Result(frame, 0, [CAR, walker(1000 + 10 * frame)]) for frame in (5, 10, 15))]
    dozing = [Result(5, 0, [CAR]), Result(15, 0, [CAR, walker(1160)])]
    assert boxes_kept(plain, dozing) == (4, 7, 4)
    assert boxes_kept(plain, dozing, is_walker) == (1, 3, 1)


def test_each_visit_has_its_first_sighting():
    results = [Result(140, 0, [CAR]), *(Result(frame, 0, [walker(1300)]) for frame in (150, 155, 580, 585))]
    assert {visit: result.frame for visit, result in first_sightings(results, ARRIVALS).items()} == {0: 150, 2: 580}


KEY_FRAMES, WALK = range(400, 900, 50), range(515, 665, 5)


@pytest.mark.parametrize(
    ("answered", "dozes", "lacking"),
    [
        (range(400, 900, 5), False, 0),
        (range(400, 900, 10), False, 50),
        ({*KEY_FRAMES, *WALK}, True, 0),
        ({*KEY_FRAMES, *WALK}, False, 63),
        (KEY_FRAMES, True, 25),
        (WALK, True, 6),
    ],
)
def test_a_dozing_camera_owes_the_walk_and_every_key_frame(answered, dozes, lacking):
    assert unanswered_frames(list(answered), range(400, 900), QUIET, dozes) == lacking


@pytest.mark.parametrize(("capacity", "guess"), [(0, 5), (6, 5), (6, 6), (20, 23), (24, 22), (39, 4)])
def test_the_search_finds_the_capacity_from_any_guess(capacity, guess):
    good, bad = 0, None
    while count := next_count(good, bad, guess):
        good, bad = (count, bad) if count <= capacity else (good, count)
    assert good == capacity


def test_one_stall_does_not_end_the_search(monkeypatch):
    stalls = {7}

    def trial(config, contender, count, seconds):
        keeps_up = count <= 9 and count not in stalls
        stalls.discard(count)
        return search._Trial(count, keeps_up, cores=0.25 * count, rig_cores=0, estimate=None)

    monkeypatch.setattr(search, "_trial", trial)
    monkeypatch.setattr(search.os, "sched_getaffinity", lambda _: {0, 1})
    trials = search._search(None, "peer", trial(None, "peer", 3, 0))
    assert [each.count for each in trials] == [7, 7, 8, 9, 10, 10]
