"""The rules of a doze, as pure functions: the mask, packet sizes, and how long a camera may lag."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from common.bus.layout import Planes
from common.geometry import Canvas
from decoder_node.doze.backlog import Backlog
from decoder_node.doze.packet_sizes import PacketSizes
from decoder_node.picture.motion_gate import MotionGate
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.placement import Placement
from decoder_node.sources.timing import RateLimit

SIDE = 320
PLACEMENT = Placement.of(SIDE, SIDE, 1, Orientation(), Canvas(SIDE, SIDE))
SECONDS_DIGITS = 70, 8, 100, 30


def scene(seconds, noise=0, square=None):
    image = Image.new("L", (SIDE, SIDE), 70)
    draw = ImageDraw.Draw(image)
    for place, digit in enumerate(f"12:{int(seconds) // 60:02}:{int(seconds) % 60:02}"):
        draw.text((8 + 11 * place, 8), digit, 235, ImageFont.load_default(18))
    if square:
        draw.rectangle(square, 200)
    luma = np.asarray(image) + np.random.default_rng(int(seconds * 10)).normal(0, noise, (SIDE, SIDE))
    return Planes(luma.clip(0, 255).astype(np.uint8), np.empty(0, np.uint8))


def changes(times, boxes=lambda seconds: set(), draw=scene):
    """The times at which the gate sees a change."""
    now, seen = 0.0, []
    gate = MotionGate(lambda wait: boxes(now))
    for now in times:
        gate.unchanged(draw(now), PLACEMENT, now)
        seen += [now] * (gate.still_for == 0)
    return seen


@pytest.mark.parametrize("noise", [0, 6])
@pytest.mark.parametrize("step", [1, 2, 10])
def test_a_clock_is_learned_with_its_minutes_and_noise_is_no_change(step, noise):
    times = [index / 5 for index in range(25)] + list(range(5, 130, step))
    assert changes(times, draw=lambda seconds: scene(seconds, noise)) == [0, 1, 2]


def test_nothing_is_masked_unless_the_node_sends_boxes():
    assert len(changes(range(30), boxes=lambda seconds: None)) > 20


def test_a_change_beside_the_clock_counts():
    assert changes(range(20), draw=lambda at: scene(at, square=(10, 56, 26, 80) if at >= 12 else None))[3:] == [12]


def test_a_place_that_has_held_an_object_is_watched_for_ten_minutes():
    seen = changes([0, 1, 2, 3, *range(27, 700, 9)], boxes=lambda seconds: {SECONDS_DIGITS} if seconds == 36 else set())
    assert next(at for at in seen if at > 6) == 36
    assert 630 <= seen[-1] <= 666


def test_a_large_object_that_only_reaches_into_the_clock_leaves_it_masked():
    assert changes(range(20), boxes=lambda seconds: {(0, 0, 200, 250)}) == [0, 1, 2]


def test_someone_who_fidgets_in_one_place_is_never_masked():
    def draw(seconds):
        return scene(0, square=(150 + 6 * (seconds % 2), 150, 170 + 6 * (seconds % 2), 200))

    assert changes(range(20), draw=draw) == [0, 1, 2]
    assert changes(range(20), lambda seconds: {(150, 150, 176, 200)}, draw) == list(range(20))


def test_a_bush_hides_nothing_beside_it():
    def draw(seconds):
        picture = scene(0, square=(200, 150, 212, 200) if seconds >= 12 else None)
        picture.y[130:215, 176:184] = 70 + 100 * (seconds % 2)
        return picture

    assert changes(range(20), draw=draw) == [0, 1, 2, 12]


def test_a_change_in_the_line_of_a_clock_is_shown_to_the_model():
    gate = MotionGate(lambda wait: set())
    pictures = [scene(at, square=(112, 10, 120, 24) if at >= 7 else None) for at in range(10)]
    reused = [gate.unchanged(picture, PLACEMENT, at, dozing=True) for at, picture in enumerate(pictures)]
    assert (reused[3:], gate.still_for) == ([True] * 4 + [False, True, True], 7)


def test_rain_over_much_of_the_picture_is_not_masked():
    assert len(changes(range(20), draw=lambda at: scene(0, square=(0, 100, SIDE, 140) if at % 2 else None))) == 20


def test_a_mask_is_forgotten_once_its_place_is_still():
    def draw(seconds):
        return scene(min(seconds, 9), square=SECONDS_DIGITS if seconds >= 15 else None)

    assert changes(range(20), draw=draw) == [0, 1, 2, 15]


def test_a_jump_in_sizes_is_measured_against_a_still_picture_only():
    sizes = PacketSizes()
    for index in range(100):
        sizes.note(9000 if index < 40 else 1000 + 1500 * (index % 25 == 0), index / 25)
    assert not sizes.jumped
    sizes.calibrate(still_since=2, key_frame_size=50_000)
    jumps = []
    for size in (2500, 1000, 3000, 3000, 3000):
        sizes.note(size, 4)
        jumps.append(sizes.jumped)
    assert jumps == [False, False, False, False, True]


def test_late_frames_wait_for_ten_seconds_or_until_one_is_fresh():
    backlog = Backlog()
    assert backlog.patience(age=2, now=100) == 0
    backlog.wake(age=0, now=100)
    assert [backlog.patience(age, now) for age, now in [(2, 100), (4, 107), (0, 108), (2, 109)]] == [10, 3, 2, 0]
    backlog.wake(age=6, now=200)
    assert backlog.patience(age=8, now=200) == 0


def test_shedding_starts_late_and_goes_on_until_the_camera_is_nearly_live():
    backlog, shedding = Backlog(), []
    backlog.wake(age=0, now=100)
    for age, now in [(9, 109), (4, 111), (6, 115), (2, 116), (0.5, 117), (2, 120)]:
        backlog.note_key_frame(age, now)
        shedding.append(backlog.shedding)
    assert shedding == [False, False, True, True, False, False]


def test_a_key_frame_stands_in_for_a_frame_that_was_due_and_the_turns_stay():
    rate = RateLimit(fps=1)
    assert [rate.admits(0), rate.pass_over(0.5), rate.admits(0.6)] == [True, False, False]
    assert [rate.pass_over(1), rate.admits(1.7), rate.admits(1.9), rate.admits(2)] == [True, True, False, True]
