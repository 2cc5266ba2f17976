"""Mostly still clips. Each picture spells its number in stripes that leave every block's mean alone."""

from dataclasses import dataclass, field

import numpy as np

from common.geometry import Canvas
from tests.support.media import ffmpeg
from tests.support.numbered import Playback, Shown

WIDTH, HEIGHT, RATE, FRAMES = 128, 96, 10, 240
WALK = range(107, 140)
_GROUND = np.kron(np.random.default_rng(0).integers(40, 110, (HEIGHT // 16, WIDTH // 16)), np.ones((16, 16)))
_SCRAMBLE = 40503  # so that half of the stripes change with each frame, and all packets are about as large


def walk(number):
    return (2 * (number - WALK.start), 48, 16, 16) if number in WALK else None


def picture(number, square=walk):
    luma = _GROUND.copy()
    for bit in range(16):
        sign = 1 if number * _SCRAMBLE >> bit & 1 else -1
        luma[:16, 8 * bit : 8 * bit + 8] = 128 + sign * np.repeat([60, -60], 4)
    if box := square(number):
        x, y, width, height = box
        luma[y : y + height, x : x + width] = 220
    return luma.astype(np.uint8)


def encode(path, *options, draw=picture, numbers=range(FRAMES)):
    grey = np.full((HEIGHT // 2, WIDTH), 128, np.uint8)
    (raw := path.with_suffix(".yuv")).write_bytes(b"".join(draw(n).tobytes() + grey.tobytes() for n in numbers))
    return ffmpeg("-f", "rawvideo", "-s", f"{WIDTH}x{HEIGHT}", "-r", RATE, "-i", raw, *options, path)


@dataclass
class DozingPlayback(Playback):
    """A picture has a number only if all of it is right. `dozed` and `inferred` are frames' indices."""

    canvas: Canvas = field(default_factory=lambda: Canvas(WIDTH, HEIGHT))
    draw: object = picture
    dozed: list[int] = field(default_factory=list)
    inferred: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def lend(self, ready, position):
        luma = self.pictures.pop().y.astype(float)
        bits = [luma[:16, x : x + 4].mean() > luma[:16, x + 4 : x + 8].mean() for x in range(0, WIDTH, 8)]
        number = sum(int(bit) << place for place, bit in enumerate(bits)) * pow(_SCRAMBLE, -1, 1 << 16) % (1 << 16)
        errors = np.abs(luma - self.draw(number)).reshape(HEIGHT // 8, 8, WIDTH // 8, 8).mean(axis=(1, 3))
        self.shown.append(Shown(ready.frame, ready.pts, number if errors.max() < 8 else None))
        self.times.append(ready.time)
        self.dozed += [ready.frame] * self.dozing
        self.inferred += [ready.frame] * (not ready.reused)

    def drain(self, timeout):
        pass

    def take_boxes(self, wait):
        return None
