"""Gives the picture that each frame of a sequence names. It reads a source with the decoder's own code."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image

from common.errors import UsageError
from common.geometry import Canvas, Rect
from decoder_node.backends import software
from decoder_node.picture.collector import PictureCollector
from decoder_node.picture.picture import Picture
from decoder_node.picture.placement import Placement
from decoder_node.settings import DecoderSettings
from decoder_node.sources import images
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from decoder_node.sources.timing import Timeline
from framebus import Frame

_UNSIZED = Canvas(2, 2)
_LONG_SIDE, _SHORT_SIDE = 3840, 2160  # the most that phones play
_PTS_TOLERANCE = 0.1  # beyond a frame's interval: a frame with no timestamp has an estimate


class Shown(NamedTuple):
    """The frame fills `rect` of the picture."""

    picture: Image.Image
    rect: Rect
    seconds: float


class Footage:
    """Reads forward only. Every picture has the size of the first, upright and in square pixels."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path, self._slots, self._reformatter = path, PictureCollector(_UNSIZED), VideoReformatter()
        if (source := Source.parse(os.path.abspath(path))).kind == "images":
            timeline, self._pixel_aspect = Timeline(images.INTERVAL, False), 1.0
            pictures = images.pictures(source, self._slots, lambda: None)
        else:
            video = stack.enter_context(Video(source, DecoderSettings(), lambda: None))
            timeline, self._pixel_aspect = video.timeline, video.pixel_aspect
            pictures = video.pictures(lambda: software.pictures(video, self._slots))
        self.interval = timeline.interval
        numbered = enumerate(stack.enter_context(closing(pictures)))
        self._pictures = ((index, timeline.advance(picture.timestamp), picture) for index, picture in numbered)

    def show(self, frame: Frame) -> Shown:
        if not (found := next((each for each in self._pictures if each[0] == frame.frame), None)):
            raise self._mismatch(frame, "is missing")
        _, seconds, picture = found
        if self._slots.canvas is _UNSIZED:  # only a fitted picture tells its rotation
            self._slots.canvas = _canvas_for(self._fit(picture, frame), self._pixel_aspect)
        at = self._fit(picture, frame)
        if (at.width, at.height) != (frame.width, frame.height):
            raise self._mismatch(frame, f"is {at.width}×{at.height}, and not {frame.width}×{frame.height}")
        if picture.file and os.path.basename(picture.file) != os.path.basename(frame.file or picture.file):
            raise self._mismatch(frame, f"is {picture.file}, and not {frame.file}")
        if not picture.file and frame.pts is not None and abs(frame.pts - seconds) > self.interval + _PTS_TOLERANCE:
            raise self._mismatch(frame, f"is at {seconds:.2f} s, and not at {frame.pts:.2f} s")
        fitted = av.VideoFrame.from_ndarray(np.vstack(self._slots.pictures.pop()), "nv12")
        rgb = self._reformatter.reformat(fitted, format="rgb24").to_ndarray()
        return Shown(Image.fromarray(rgb), at.rect, seconds)

    def _fit(self, picture: Picture, frame: Frame) -> Placement:
        if not (filled := picture.fill and picture.fill()):
            raise self._mismatch(frame, "cannot be decoded")
        return filled.placement

    def _mismatch(self, frame: Frame, how: str) -> UsageError:
        return UsageError(f"{self._path} is not what was analysed: its frame {frame.frame} {how}")


@contextmanager
def footage_of(path: str) -> Iterator[Footage]:
    with ExitStack() as stack:
        yield Footage(path, stack)


def _canvas_for(at: Placement, pixel_aspect: float) -> Canvas:
    """Browsers play H.264 only with even sides."""
    across, down = (1, pixel_aspect) if at.orientation.transpose else (pixel_aspect, 1)
    width, height = at.width * across, at.height * down
    scale = min(1, _LONG_SIDE / max(width, height), _SHORT_SIDE / min(width, height))
    return Canvas(max(2, 2 * round(width * scale / 2)), max(2, 2 * round(height * scale / 2)), "letterbox")
