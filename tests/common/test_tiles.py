import random
from itertools import pairwise

import pytest

from common.errors import UsageError
from common.geometry import Canvas, Rect
from common.tiles import MAX_AUTO_TILES, Tiling

YOLO = Canvas(640, 640)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, Tiling(3, 2)) for text in ("3x2", "3X2", "3×2", " 3 x 2 ")),
        *((text, None) for text in ("off", "False", "none", "1x1")),
        ("8x8", Tiling(8, 8)),
        ("Auto", Tiling()),
    ],
)
def test_parses_what_users_write(text: str, expected: Tiling | None) -> None:
    assert Tiling.parse(text) == expected


@pytest.mark.parametrize("text", ["", "3", "3x", "3x2x1", "-1x2", "1.5x2", "0x0", "0x3", "13x5", "9" * 5000 + "x2"])
def test_refuses_other_text(text: str) -> None:
    with pytest.raises(UsageError, match=r"COLUMNSxROWS|1 to 64"):
        Tiling.parse(text)


@pytest.mark.parametrize(
    ("width", "height", "canvas", "grid"),
    [
        (768, 576, YOLO, (0, 0)),
        (320, 240, YOLO, (0, 0)),
        (1280, 720, YOLO, (2, 1)),
        (1920, 1080, YOLO, (4, 2)),
        (1080, 1920, YOLO, (2, 4)),
        (1920, 1080, Canvas(1024, 576), (2, 2)),
        (3840, 2160, Canvas(256, 256), (5, 3)),
        (8192, 64, Canvas(256, 256), (MAX_AUTO_TILES, 1)),
    ],
)
def test_auto_goes_by_the_sizes(width: int, height: int, canvas: Canvas, grid: tuple[int, int]) -> None:
    tiles = Tiling().regions(Rect(0, 0, width, height), canvas)
    assert (len({tile.x for tile in tiles}), len({tile.y for tile in tiles})) == grid


def test_tiles_overlap_by_a_fifth_and_cover_the_part_exactly() -> None:
    chance = random.Random(0)
    for _ in range(500):
        part = Rect(2 * chance.randrange(50), 2 * chance.randrange(50), *chance.choices(range(400, 4000), k=2))
        tiling = Tiling(chance.randint(1, 8), chance.randint(2, 8))
        tiles = tiling.regions(part, YOLO)
        assert len(tiles) == tiling.columns * tiling.rows
        across, down = sorted({(t.x, t.x + t.width) for t in tiles}), sorted({(t.y, t.y + t.height) for t in tiles})
        for spans, start, end in (across, part.x, part.x + part.width), (down, part.y, part.y + part.height):
            assert (spans[0][0], spans[-1][1]) == (start, end)
            assert all(edge % 2 == 0 or edge == end for span in spans for edge in span)
            assert all(abs(first[1] - second[0] - (first[1] - first[0]) / 5) < 4 for first, second in pairwise(spans))


@pytest.mark.parametrize("side", range(1, 130, 3))
def test_a_tiny_frame_gets_fewer_tiles_or_none(side: int) -> None:
    tiles = Tiling(8, 8).regions(Rect(0, 0, side, side), YOLO)
    assert len(set(tiles)) == len(tiles)
    assert bool(tiles) == (side > 44)
    assert all(24 <= tile.width < side and tile.x + tile.width <= side for tile in tiles)
