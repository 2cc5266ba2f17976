import numpy as np

from common.bus.layout import Planes
from common.geometry import Canvas, Rect
from decoder_node.picture.motion_gate import MotionGate
from decoder_node.picture.orientation import Orientation
from decoder_node.picture.placement import Placement

TILES = Rect(0, 0, 64, 64), Rect(64, 0, 64, 64)


def test_a_tile_is_inferred_when_it_changes_and_once_a_second_whatever_the_others_do():
    gate, at, inferred = MotionGate(), Placement.of(128, 64, 1.0, Orientation(), Canvas(128, 64)), ([], [])
    for frame in range(25):
        luma = np.full((64, 128), 50, np.uint8)
        luma[:16, :16] += 100 * (frame >= 8)
        if not gate.unchanged(Planes(luma, luma[:32]), at, frame / 10):
            for tile in {0, 1} - set(gate.unchanged_tiles(TILES)):
                inferred[tile].append(frame)
    assert inferred == ([0, 8, 18], [0, 10, 20])
