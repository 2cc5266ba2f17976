"""Frames from a user's footage, just as a decoder would put them on the bus."""

from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice

from common.bus.layout import Planes
from common.errors import FramebusError
from common.geometry import Canvas
from decoder_node.backends import software
from decoder_node.errors import IsRecording
from decoder_node.picture.collector import PictureCollector
from decoder_node.picture.picture import Picture
from decoder_node.settings import DecoderSettings
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from framebus_tools.run.jobs.inputs import gather
from framebus_tools.settings import RunSettings

_CAMERA_FRAMES_PER_SAMPLE = 10


def sample(inputs: Sequence[str], settings: DecoderSettings, canvas: Canvas, count: int) -> list[list[Planes]]:
    """For each source, its share of `count` frames, in order, and spread evenly over all of it."""
    jobs = gather(RunSettings(input=tuple(inputs)), settings)
    if any(job.error for job in jobs):
        raise FramebusError("some of the footage is missing")
    jobs = jobs[:: -(-len(jobs) // count)]
    return [_sample(job.source, settings, canvas, count // len(jobs)) for job in jobs]


def _sample(source: Source, settings: DecoderSettings, canvas: Canvas, count: int) -> list[Planes]:
    try:
        return _spread(source, settings, PictureCollector(canvas, settings.crop_fractions), count)
    except IsRecording:
        return _sample(source.as_recording(), settings, canvas, count)


def _spread(source: Source, settings: DecoderSettings, collector: PictureCollector, count: int) -> list[Planes]:
    """Sample evenly from a stream of unknown length: whenever twice `count` are kept, every other one is dropped."""
    limit, step = settings.max_frames or (count * _CAMERA_FRAMES_PER_SAMPLE if source.camera else None), 1
    with closing(_pictures(source, settings, collector)) as pictures:
        for index, picture in enumerate(islice(pictures, limit)):
            if index % step == 0 and picture.fill:
                picture.fill()
            if len(collector.pictures) == 2 * count:
                collector.pictures, step = collector.pictures[::2], 2 * step
    kept = min(count, len(collector.pictures))
    return [collector.pictures[index * len(collector.pictures) // kept] for index in range(kept)]


def _pictures(source: Source, settings: DecoderSettings, collector: PictureCollector) -> Generator[Picture, None, None]:
    if source.kind == "images":
        from decoder_node.sources import images

        yield from images.pictures(source, collector, lambda: None)
        return
    with Video(source, settings, lambda: None) as video:
        yield from software.pictures(video, collector)
