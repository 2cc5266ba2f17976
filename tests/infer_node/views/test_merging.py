"""Tiles' objects are merged so that each comes out once and whole."""

import numpy as np
import pytest

from common.geometry import Canvas, Rect
from common.tiles import Tiling
from infer_node.models.detections import NO_DETECTIONS, Detections
from infer_node.models.masks import Mask
from infer_node.views.merging import merge_tiles

PART = Rect(0, 0, 900, 900)
TILES = Tiling(2, 2).regions(PART, Canvas(640, 640))  # from 0 to 500, and from 400 to 900
CAR, TRUCK, PERSON = 0, 1, 2


def seen(*rows):
    """Each row is (class, score, x1, y1, x2, y2)."""
    return Detections.from_rows(np.array(sorted(rows, key=lambda row: -row[1]), float).reshape(-1, 6))


def merged(whole, *tiles, most=300):
    return merge_tiles(whole, list(zip(TILES, tiles, strict=False)), PART, most)


# What the whole view and then each tile reports, and what must come out.
CASES = {
    "nothing": ([[], [], []], []),
    "in the overlap": (
        [[(CAR, 0.5, 418, 98, 482, 142)], [(CAR, 0.9, 420, 100, 480, 140)], [(CAR, 0.8, 421, 101, 480, 140)]],
        [(CAR, 0.9, 420, 100, 480, 140)],
    ),
    "cut in one tile and whole in the next": (
        [[], [(CAR, 0.9, 470, 100, 499, 140)], [(CAR, 0.6, 470, 100, 560, 140)]],
        [(CAR, 0.6, 470, 100, 560, 140)],
    ),
    "larger than the overlap": (
        [[(CAR, 0.6, 300, 100, 700, 200)], [(CAR, 0.9, 302, 98, 500, 200)], [(CAR, 0.9, 400, 100, 705, 204)]],
        [(CAR, 0.6, 300, 100, 700, 200)],
    ),
    "larger than the overlap, and missed by the whole view": (
        [[], [(CAR, 0.7, 300, 98, 497, 200)], [(CAR, 0.8, 402, 100, 700, 204)]],
        [(CAR, 0.8, 300, 98, 700, 204)],
    ),
    "empty tiles that are taken for one object each": (
        [[], [(CAR, 0.8, 2, 0, 500, 495), (CAR, 0.6, 10, 10, 50, 50)], [(CAR, 0.7, 420, 20, 890, 480)]],
        [(CAR, 0.6, 10, 10, 50, 50)],
    ),
    "an object that fills a tile": (
        [[(CAR, 0.6, 0, 0, 600, 480)], [(CAR, 0.8, 2, 0, 500, 485)]],
        [(CAR, 0.6, 0, 0, 600, 480)],
    ),
    "a piece that stops short of the edge": (
        [[(CAR, 0.6, 300, 100, 700, 200)], [(CAR, 0.9, 300, 100, 470, 200)]],
        [(CAR, 0.6, 300, 100, 700, 200)],
    ),
    "across four tiles, under two names": (
        [
            [],
            [(CAR, 0.9, 350, 350, 500, 500)],
            [(TRUCK, 0.7, 400, 350, 800, 500)],
            [(CAR, 0.6, 350, 400, 500, 700)],
            [(TRUCK, 0.8, 400, 400, 800, 700)],
        ],
        [(TRUCK, 0.8, 350, 350, 800, 700)],
    ),
    "a fragment of another class": (
        [[], [(CAR, 0.9, 450, 100, 500, 200)], [(TRUCK, 0.7, 450, 100, 800, 200)]],
        [(TRUCK, 0.7, 450, 100, 800, 200)],
    ),
    "a fragment that is only a corner of what its tile shows": (
        [[(TRUCK, 0.7, 300, 100, 800, 300)], [(CAR, 0.9, 440, 240, 500, 300)]],
        [(TRUCK, 0.7, 300, 100, 800, 300)],
    ),
    "a fragment that its tile reports twice": (
        [[(TRUCK, 0.7, 450, 100, 800, 200)], [(TRUCK, 0.6, 450, 100, 500, 200), (CAR, 0.5, 451, 100, 500, 200)]],
        [(TRUCK, 0.7, 450, 100, 800, 200)],
    ),
    "one box under two names": (
        [[(CAR, 0.5, 100, 100, 200, 160)], [(TRUCK, 0.7, 101, 100, 200, 162)]],
        [(TRUCK, 0.7, 101, 100, 200, 162)],
    ),
    "a fragment of something that no other view finds": (
        [[(CAR, 0.9, 10, 10, 50, 50)], [(CAR, 0.6, 450, 100, 500, 200)]],
        [(CAR, 0.9, 10, 10, 50, 50), (CAR, 0.6, 450, 100, 500, 200)],
    ),
    "parked cars, of which each tile finds every other one": (
        [[], [(CAR, 0.9, 370, 100, 440, 140), (CAR, 0.7, 485, 100, 500, 140)], [(CAR, 0.8, 430, 100, 495, 140)]],
        [(CAR, 0.9, 370, 100, 440, 140), (CAR, 0.8, 430, 100, 495, 140), (CAR, 0.7, 485, 100, 500, 140)],
    ),
    "a child in front of an adult, each in one view": (
        [[(PERSON, 0.9, 100, 100, 200, 380)], [(PERSON, 0.8, 120, 240, 180, 380)]],
        [(PERSON, 0.9, 100, 100, 200, 380), (PERSON, 0.8, 120, 240, 180, 380)],
    ),
    "a child in front of an adult, both cut": (
        [
            [(PERSON, 0.9, 100, 200, 200, 600)],
            [(PERSON, 0.7, 100, 200, 200, 500), (PERSON, 0.8, 120, 390, 180, 500)],
            [],
            [(PERSON, 0.7, 100, 400, 200, 600), (PERSON, 0.8, 120, 400, 180, 600)],
        ],
        [(PERSON, 0.9, 100, 200, 200, 600), (PERSON, 0.8, 120, 390, 180, 600)],
    ),
    "a cut child that only one tile tells from the adult": (
        [[(PERSON, 0.9, 100, 200, 200, 600)], [(PERSON, 0.7, 100, 200, 200, 500), (PERSON, 0.8, 120, 390, 180, 500)]],
        [(PERSON, 0.9, 100, 200, 200, 600), (PERSON, 0.8, 120, 390, 180, 500)],
    ),
    "a driver and a car, each in one view": (
        [[(CAR, 0.9, 100, 100, 200, 200)], [(PERSON, 0.8, 110, 90, 190, 180)]],
        [(CAR, 0.9, 100, 100, 200, 200), (PERSON, 0.8, 110, 90, 190, 180)],
    ),
    "two in one view, and one box around both in another": (
        [[(CAR, 0.5, 100, 100, 210, 200)], [(CAR, 0.9, 100, 100, 200, 200), (CAR, 0.8, 115, 100, 210, 200)]],
        [(CAR, 0.9, 100, 100, 200, 200), (CAR, 0.8, 115, 100, 210, 200)],
    ),
}


@pytest.mark.parametrize(("views", "expected"), CASES.values(), ids=CASES)
def test_each_object_comes_out_once_and_whole(views, expected):
    found = [seen(*rows) for rows in views]
    assert merged(*found).to_rows().tolist() == list(map(list, expected))
    assert merged(*found, most=1).to_rows().tolist() == list(map(list, expected[:1]))
    assert [each.to_rows().tolist() for each in found] == [seen(*rows).to_rows().tolist() for rows in views]


def test_joined_pieces_join_their_masks_and_keypoints():
    """The left piece has the mask's top half, and the right its bottom. Each clips the keypoint that it cannot see."""

    def piece(box, keypoints, bitmap):
        masks = np.array([Mask.of(np.array(bitmap, bool))])
        return Detections(np.array([box], float), np.array([0.9]), np.array([PERSON]), np.array([keypoints]), masks)

    left = piece((300, 100, 500, 200), [(310, 110, 0.6), (500, 150, 0.9), (450, 120, 0.5)], [[1, 1], [0, 0]])
    right = piece((400, 100, 700, 200), [(400, 110, 0.9), (690, 150, 0.7), (452, 121, 0.8)], [[0, 0, 0], [0, 1, 1]])
    found = merged(NO_DETECTIONS, left, right)
    assert found.keypoints.tolist() == [[[310, 110, 0.6], [690, 150, 0.7], [452, 121, 0.8]]]
    assert found.masks[0].bitmap().tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]


def ideal(truth, view):
    """What a detector that misses nothing reports: each object's part in the view."""
    corners = [view.x, view.y] * 2, [view.x + view.width, view.y + view.height] * 2
    rows = np.hstack([truth[:, :2], truth[:, 2:].clip(*corners)])
    return seen(*rows[(rows[:, 2:4] < rows[:, 4:]).all(axis=1)])


@pytest.mark.parametrize("whole_view_finds", [0, 0.5, 1])
def test_an_ideal_detectors_pieces_give_back_the_true_boxes(whole_view_finds):
    """Forty objects of 8 to 600 pixels lie anywhere, and may overlap. The whole view misses none of half a tile."""
    random, part = np.random.default_rng(0), Rect(100, 60, 1600, 900)
    for _ in range(50):
        tiles = Tiling(*random.integers(2, 6, 2).tolist()).regions(part, Canvas(640, 640))
        sizes = np.exp(random.uniform(np.log(8), np.log(600), (40, 2)))
        starts = (part.x, part.y) + random.random((40, 2)) * ((part.width, part.height) - sizes)
        truth = np.column_stack([random.integers(0, 3, 40), np.linspace(0.9, 0.5, 40), starts, starts + sizes])
        large = sizes.prod(axis=1) > 0.49 * tiles[0].width * tiles[0].height
        whole = ideal(truth[large | (random.random(40) < whole_view_finds)], part)
        found = merge_tiles(whole, [(tile, ideal(truth, tile)) for tile in tiles], part, 300)
        assert found.to_rows().tolist() == truth.tolist()
