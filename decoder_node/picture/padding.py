"""Turns a scaled picture upright, and pads it to the canvas's size."""

import numpy as np
from av.video.plane import VideoPlane

from common.bus.layout import Planes
from decoder_node.picture.placement import Placement

_NO_COLOUR = 128


def rotate_and_pad(y: VideoPlane, uv: VideoPlane, placement: Placement) -> Planes:
    canvas, rect, turn = placement.canvas, placement.rect, placement.orientation
    upright = []
    for plane, samples in ((y, 1), (uv, 2)):
        shape, strides = (plane.height, plane.width, samples), (plane.line_size, samples, 1)
        pixels = np.ndarray(shape, np.uint8, memoryview(plane), 0, strides)
        pixels = pixels.swapaxes(0, 1) if turn.transpose else pixels
        upright.append(pixels[:: -1 if turn.flip_y else 1, :: -1 if turn.flip_x else 1].reshape(-1, rect.width))
    if (rect.width, rect.height) == (canvas.width, canvas.height):
        return Planes(*upright)
    padded = Planes(
        np.full((canvas.height, canvas.width), round(16 + canvas.padding * 219 / 255), np.uint8),
        np.full((canvas.height // 2, canvas.width), _NO_COLOUR, np.uint8),
    )
    Planes(padded.y[rect.y :, rect.x :], padded.uv[rect.y // 2 :, rect.x :]).copy_from(Planes(*upright))
    return padded
