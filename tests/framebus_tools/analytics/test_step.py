import random
from collections import Counter
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framebus_tools.settings import TrackerSettings
from framebus_tools.site.shapes import Line, Rules, Zone
from tests.support.scenes import det, person, walk

pytest.importorskip("scipy")

from framebus_tools.analytics.step import ChannelAnalytics

RIGHT, DOOR = ((0.6, 0), (1, 0), (1, 1), (0.6, 1)), ((0.5, 0), (0.5, 0.8))
RULES = Rules({"right": Zone(RIGHT)}, {"door": Line(DOOR)})
ONLY_DOOR = Rules(lines=RULES.lines)


class Run:
    def __init__(self, frames, rules=RULES):
        self.analytics, self.events, self.ids, self.at = ChannelAnalytics(count(1)), [], set(), []
        self.take(frames, rules)

    def take(self, frames, rules=RULES):
        for frame in frames:
            if step := self.analytics.step(frame, rules):
                self.events += step.events
                self.at += [frame.pts] * len(step.events)
                self.ids |= {item.track_id for item in step.objects} - {None}

    @property
    def told(self):
        return [" ".join(filter(None, (event.type, event.direction, event.reason))) for event in self.events]


def test_there_and_back():
    run = Run(walk([*range(400, 700, 10), *range(700, 400, -10)]))
    assert (run.told, run.ids) == (["cross out", "enter", "exit left", "cross in"], {1})
    assert run.events[2].dwell == pytest.approx(0.8, abs=0.15)


def test_jitter_on_a_line_or_an_edge_counts_once():
    dice = random.Random(1)
    on_line, on_edge = ([x + dice.uniform(-8, 8) for _ in range(200)] for x in (500, 600))
    assert Run(walk([*range(450, 500, 10), *on_line, *range(510, 600, 10), *on_edge])).told == ["cross out", "enter"]


def test_passing_beyond_a_lines_end_is_no_crossing_and_the_frames_edge_is_in_a_zone():
    assert Run(walk(range(400, 700, 10), y=500)).told == ["enter"]


@pytest.mark.parametrize("fps", [5, 1, 0.4])
def test_a_missed_sighting_keeps_the_track_at_any_rate(fps):
    run = Run(walk([430, 455, 480, None, 530, 555], fps))
    assert (run.told, run.ids) == (["cross out"], {1})


@pytest.mark.parametrize("fps", [25, 10, 3, 2, 1])
def test_cars_are_counted_where_their_boxes_do_not_overlap(fps):
    xs = [-100 + 370 * (number / fps % 5) for number in range(int(25 * fps))]
    run = Run(walk([x if 0 < x < 1000 else None for x in xs], fps, width=200, height=80), ONLY_DOOR)
    assert run.told == ["cross out"] * 5
    assert run.analytics.is_outrun == (fps == 1)


def test_what_is_seen_once_shows_too_low_a_rate_but_flicker_does_not():
    glimpses = [100, None, 900, None] * 3
    assert Run(walk(glimpses, fps=1)).analytics.is_outrun
    assert not Run(walk(glimpses, fps=1, score=0.55)).analytics.is_outrun
    assert not Run(walk([100, *[None] * 10] * 5)).analytics.is_outrun


def test_a_crossing_before_the_track_was_sure_still_counts():
    run = Run(walk(range(480, 590, 10), score=0.6))
    assert (run.told, run.at) == (["cross out"], [0.32])


def test_one_who_vanishes_is_not_taken_for_another_far_away():
    run = Run(walk([*range(100, 200, 10), None, None, *range(800, 700, -10)], 5, width=30, height=80), ONLY_DOOR)
    assert (run.told, run.ids) == ([], {1, 2})


def test_what_stands_still_is_remembered_far_longer_than_what_moves():
    parked = Run(walk([800] * 20 + [None] * 250 + [800] * 5, 5))
    assert (parked.told, parked.ids) == (["enter"], {1})
    parked.take(walk([None] * 310, 5, first=275))
    assert (parked.told, parked.at[-1]) == (["enter", "exit lost"], pytest.approx(115, abs=0.3))
    assert parked.events[-1].dwell == pytest.approx(54.8)
    moving = Run(walk([*range(620, 820, 10), *[None] * 20], 5))
    assert (moving.told, moving.at[-1]) == (["enter", "exit lost"], pytest.approx(6, abs=0.3))


def test_a_hidden_car_does_not_drive_off_with_one_that_passes():
    parked, passing = [person(800, label="car")], [[person(x, label="car")] for x in range(40, 1000, 60)]
    frames = [parked] * 20 + passing + [parked] * 5
    run = Run([det(number, objects, 5) for number, objects in enumerate(frames)])
    assert [event.item.track_id for event in run.events if event.type == "enter"] == [1, 2]
    assert run.ids == {1, 2}


@pytest.mark.parametrize(("fps", "length", "speed"), [(25, 260, 240), (10, 260, 80), (5, 700, 160)])
def test_a_parked_car_stays_while_a_bus_covers_it_bit_by_bit(fps, length, speed):
    frames = []
    for number in range(int((8 + (1000 + length) / speed) * fps)):
        bus, left, right = (number / fps - 4) * speed - length, 680, 920
        if bus < right and bus + length > left:
            left, right = (bus + length, right) if bus <= left else (left, bus)
        seen = [person((left + right) / 2, label="car", width=right - left, height=120)] * (right - left > 70)
        near, far = max(bus, 0), min(bus + length, 1000)
        frames.append(
            det(number, seen + [person((near + far) / 2, 420, 0.9, "bus", far - near)] * (far - near > 50), fps)
        )
    bay = Rules({"bay": Zone(((0.75, 0.5), (0.85, 0.5), (0.85, 0.7), (0.75, 0.7)))})
    assert Run(frames, bay).told == ["enter"]


def test_one_who_waited_and_went_through_a_door_is_not_the_next_to_appear_nearby():
    run = Run(walk([460] * 20 + [None] * 150 + list(range(550, 700, 20)), 5), ONLY_DOOR)
    assert (run.told, run.ids) == ([], {1, 2})


def test_one_who_stood_and_walks_away_from_the_camera_is_followed():
    sizes = [1] * 20 + [1 - n / 50 for n in range(25)]
    frames = [det(n, [person(500, 100 + 200 * s, width=80 * s, height=200 * s)], 5) for n, s in enumerate(sizes)]
    run = Run(frames, Rules(lines={"level": Line(((0, 0.5), (1, 0.5)))}))
    assert (run.told, run.ids) == (["cross out"], {1})


def test_a_visit_that_was_over_before_the_track_was_sure_still_counts():
    assert Run(walk([620, 560, 500], 5, score=0.8), Rules(RULES.zones)).told == ["enter", "exit left"]


@pytest.mark.parametrize("frames", [4, 20])
def test_an_entry_waits_for_a_new_tracks_label_to_settle(frames):
    run = Run([det(n, [person(700, label="car" if n % 4 else "truck")], 5) for n in range(frames)])
    events = run.events + run.analytics.end("ended")
    assert [(event.type, event.item.label) for event in events] == [("enter", "car"), ("exit", "car")]


def test_a_queue_that_may_seem_to_go_backwards_shows_too_low_a_rate():
    cars = [list(range(247 * n % 308, 1000, 308)) for n in range(30)]
    frames = [det(n, [person(x, width=200, height=80) for x in xs], 1.5) for n, xs in enumerate(cars)]
    assert Run(frames).analytics.is_outrun


def test_a_weak_object_starts_no_track_but_keeps_one_going():
    rules = Rules(RULES.zones, tracker=TrackerSettings(track_threshold=0.7))
    assert Run(walk([700] * 50, score=0.6), rules).ids == set()
    assert Run(walk([700] * 3) + walk([700] * 200, first=3, score=0.6), rules).told == ["enter"]


@pytest.mark.parametrize("both_at_once", [False, True])
def test_an_unsettled_label_is_one_track_under_the_label_that_it_mostly_had(both_at_once):
    frames = []
    for number, x in enumerate(range(300, 560, 10)):
        best, other = ("truck", "car") if number % 3 == 0 or x > 480 else ("car", "truck")
        frames.append(det(number, [person(x, label=best), person(x + 2, score=0.8, label=other)][: 1 + both_at_once]))
    run = Run(frames)
    assert ([(event.type, event.item.label) for event in run.events], run.ids) == ([("cross", "car")], {1})


def test_an_exit_has_the_label_of_its_entry():
    run = Run(walk([700] * 3, label="car") + walk(range(700, 550, -10), first=3, label="truck"))
    assert [(event.type, event.item.label) for event in run.events] == [("enter", "car"), ("exit", "car")]


@pytest.mark.parametrize(("classes", "counted"), [({"traffic cone"}, 2), ({"1201"}, 2), ({"dog"}, 0)])
def test_classes_are_labels_or_numbers(classes, counted):
    rules = Rules({"right": Zone(RIGHT, frozenset(classes))}, {"door": Line(DOOR, frozenset(classes))})
    frames = [
        det(n, [person(x) | {"label": "Traffic_Cone", "class_id": 1201}]) for n, x in enumerate(range(400, 700, 10))
    ]
    assert len(Run(frames, rules).events) == counted


def test_min_seconds_leaves_out_short_visits_and_dwell_comes_once_a_visit():
    rules = Rules({"right": Zone(RIGHT, min_seconds=2, dwell_seconds=5)})
    assert Run(walk([540, 580, 620, 640, 620, 580, 540], 5), rules).told == []
    assert Run(walk([590] * 3 + [610] * 3 + [590] * 30 + [610] * 3, 5), rules).told == []
    run = Run(walk([700] * 60 + list(range(700, 500, -20)), 5), rules)
    assert (run.told, run.at[:2]) == (["enter", "dwell", "exit left"], [2, 5])
    assert [event.dwell for event in run.events] == [None, 5, pytest.approx(13, abs=0.3)]


def test_an_ignored_object_is_in_no_frame_and_no_event():
    step = ChannelAnalytics(count(1)).step(det(0, [person(700), person(100)]), Rules(ignore=(RIGHT,)))
    assert ([item.box[0] for item in step.objects], step.indices) == ([60], [1])


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [({}, {"epoch": "b"}, "offline"), ({"file": "f"}, {"epoch": "b"}, "ended"), ({}, {"width": 1001}, "offline")],
)
def test_a_break_ends_every_track_and_says_why(before, after, reason):
    run = Run(walk([700] * 5, changes=before) + walk([300] * 3, first=5, changes=after))
    assert (run.told, run.ids) == (["enter", f"exit {reason}"], {1, 2})


def test_repeated_frames_count_for_nothing_and_a_long_gap_is_a_break():
    assert Run(walk([700] * 5) + walk([300] * 3, first=2)).told == ["enter"]
    assert Run(walk([700] * 5) + walk([700] * 2, first=800)).told == ["enter", "exit offline", "enter"]


def test_moving_a_line_is_no_crossing_and_a_deleted_zone_is_exited():
    run = Run(walk([700] * 3))
    run.take(walk([700] * 3, first=3), Rules(lines={"door": Line(((0.9, 0), (0.9, 1)))}))
    assert run.told == ["enter", "exit stopped"]


places = st.builds(
    person,
    st.integers(-50, 1050),
    st.integers(0, 550),
    st.floats(0, 1),
    st.sampled_from("pq"),
    *[st.integers(0, 300)] * 2,
)
scenes = st.lists(st.tuples(st.lists(places, max_size=4), st.integers(1, 6)), max_size=12)


@settings(max_examples=60)
@given(scenes, st.sampled_from([0.5, 5, 25]))
def test_whatever_is_seen_the_books_balance_and_a_second_run_agrees(scene, fps):
    frames = [det(n, seen, fps) for n, seen in enumerate(seen for seen, repeats in scene for _ in range(repeats))]
    run = Run([])
    for frame in frames:
        step = run.analytics.step(frame, RULES)
        run.events += step.events
        ids = [item.track_id for item in step.objects if item.track_id]
        assert (len(step.objects), len(set(ids))) == (len(frame.objects), len(ids))
        types = Counter(event.type for event in run.events)
        assert types["enter"] - types["exit"] == run.analytics.inside["right"]
    assert Run(frames).events == run.events
    events = run.events + run.analytics.end("ended")
    for track_id in {event.item.track_id for event in events}:
        visits = [event.type for event in events if event.item.track_id == track_id and event.name == "right"]
        assert visits == ["enter", "exit"] * (len(visits) // 2)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.floats(40, 150), st.booleans()), min_size=1, max_size=4),
    st.sampled_from([2, 5, 25]),
    st.integers(0, 99),
)
def test_people_on_paths_of_their_own_are_each_counted_once(people, fps, seed):
    dice = random.Random(seed)
    frames = []
    for number in range(8 * fps):
        xs = [500 + (speed * number / fps - 200) * (1 if rightwards else -1) for speed, rightwards in people]
        seen = [(x + dice.gauss(0, 2), 90 + 100 * row) for row, x in enumerate(xs) if 20 < x < 980]
        frames.append(det(number, [person(x, y, width=30, height=80) for x, y in seen], fps))
    expected = Counter("cross out" if rightwards else "cross in" for _, rightwards in people)
    assert Counter(Run(frames, ONLY_DOOR).told) == expected
