"""Embeddings keep a track's id."""

from itertools import count

import numpy as np
import pytest

from framebus_tools.site.shapes import Rules
from tests.support.scenes import det, person

pytest.importorskip("scipy")

from framebus_tools.analytics.step import ChannelAnalytics


def ids_of(scene, looks, shared=0.0):
    """Each one's ids. `scene` has a frame's {who: x}, at 5 a second. `shared` makes the model find all things alike."""
    analytics, rules, dice, ids = ChannelAnalytics(count(1)), Rules(), np.random.default_rng(0), {}
    for number, places in enumerate(scene):
        objects = [person(x) for x in places.values()]
        for item, who in zip(objects, places, strict=True):
            if look := looks.get(who):
                vector = np.array(look) + shared + dice.normal(0, 0.05, len(look))
                item["embedding"] = (vector / np.linalg.norm(vector)).tolist()
        for who, item in zip(places, analytics.step(det(number, objects, 5), rules).objects, strict=True):
            ids.setdefault(who, set()).update({item.track_id} - {None})
    return ids


LOOKS = {"ann": [1, 0, 0], "bob": [0, 1, 0], "eve": [0, 0, 1]}
APPROACH = [{"ann": 300 + 15 * n, "bob": 700 - 15 * n} for n in range(12)]
MEETING = [*APPROACH, *[{}] * 4, *APPROACH[::-1]]


@pytest.mark.parametrize("shared", [0, 1])
def test_two_who_meet_out_of_sight_and_turn_back_keep_their_ids(shared):
    assert ids_of(MEETING, LOOKS, shared) == {"ann": {1}, "bob": {2}}
    assert ids_of(MEETING, {}) == {"ann": {1, 2}, "bob": {1, 2}}


@pytest.mark.parametrize(
    ("seconds", "who", "looks", "is_kept"),
    [(6, "ann", LOOKS, True), (6, "eve", LOOKS, False), (6, "ann", {}, False), (12, "ann", LOOKS, False)],
    ids=["recognised", "a-stranger", "no-embeddings", "too-long"],
)
def test_a_long_absence_keeps_the_id_only_of_one_who_is_recognised(seconds, who, looks, is_kept):
    scene = [{"ann": 100 + 6 * n} for n in range(10)] + [{}] * 5 * seconds + [{who: 300 + 6 * n} for n in range(10)]
    assert max(ids_of(scene, looks)[who]) == (1 if is_kept else 2)


@pytest.mark.parametrize(
    "looks",
    [{"ann": [1, 0, 0]}, {"ann": [1, 0, 0], "bob": [0, 1]}, {"ann": [1, 0, 0], "bob": [1, 0, 0]}],
    ids=["one-lacks-it", "two-models", "twins"],
)
def test_embeddings_that_say_nothing_leave_it_to_motion(looks):
    crossing = [{"ann": 100 + 15 * n, "bob": 900 - 15 * n} for n in range(50)]
    assert ids_of(crossing, looks) == {"ann": {1}, "bob": {2}}
