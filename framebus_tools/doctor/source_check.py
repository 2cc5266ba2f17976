"""Opens sources for `framebus check`, and measures what they send."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from common.process.isolated import call_isolated
from decoder_node.backends import software
from decoder_node.errors import IsRecording, SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources import folders
from decoder_node.sources.container import Video
from decoder_node.sources.source import Source
from framebus_tools.doctor.decoding import try_backend
from framebus_tools.run.jobs.job import Job

_AT_ONCE = 16
_BACKEND_TIMEOUT_SECONDS = 120.0
_SHORTEST_SECONDS, _LONGEST_SECONDS = 2.0, 25.0  # of a camera's stream
_BACKLOG_SECONDS = 0.5  # for what came while FFmpeg was probing


def describe_sources(jobs: Sequence[Job], render_node: str | None) -> Iterator[tuple[Job, "Future[str]"]]:
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        yield from [(job, pool.submit(_describe, job, job.source, render_node)) for job in jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def require_backend(settings: DecoderSettings, render_node: str | None, source: Source | None = None) -> None:
    """A GPU back end that is named has no fallback, so it must work. With no source, it gets a test clip."""
    if settings.decoder not in ("auto", "software"):
        call_isolated(_BACKEND_TIMEOUT_SECONDS, try_backend, settings, render_node, source)


@dataclass
class Sample:
    """The time of each packet in seconds, and the indices of those that are key frames."""

    times: list[float] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.times[-1] - self.times[0]

    @property
    def is_enough(self) -> bool:
        """Three key frames give two intervals. The first may be short, if a server starts with an old key frame."""
        return self.seconds >= (_SHORTEST_SECONDS if len(self.keys) >= 3 else _LONGEST_SECONDS)

    def __str__(self) -> str:
        # A camera's first timestamps are often irregular, so the rate is measured between later key frames.
        first, last = (self.keys[len(self.keys) > 2], self.keys[-1]) if len(self.keys) > 1 else (0, len(self.times) - 1)
        if not self.times or (span := self.times[last] - self.times[first]) <= 0:
            return "one picture"
        rate = (last - first) / span
        if len(self.keys) < 2:
            return f"{rate:.3g} frames/s, {'one' if self.keys else 'no'} key frame in {self.seconds:.3g} s"
        frames = max(after - before for before, after in zip(self.keys, self.keys[1:], strict=False))
        return f"{rate:.3g} frames/s, a key frame every {frames / rate:.3g} s ({frames} frame{'s' * (frames > 1)})"


def _describe(job: Job, source: Source, render_node: str | None) -> str:
    if source.pipe:  # reading it would use it up
        return "a pipe"
    if source.kind == "images":
        count = len(folders.images_in(source.locations[0]))
        if not count:
            raise SourceError(f"{source.name}: it holds no image")
        return f"images: {count}"
    try:
        with Video(source, job.settings, lambda: None, _stop_a_long_wait) as video:
            frame, codec = software.first_frame(video), video.stream.codec_context.codec.canonical_name
            polled = source.camera and (video.stream.container.format.name, codec) == ("ivf", "mjpeg")  # as we wrap it
            description = f"{codec}, {frame.width}×{frame.height}, {'a still picture' if polled else _sample(video)}"
    except IsRecording:
        return _describe(job, source.as_recording(), render_node)
    except _LongWait:
        return f"data comes, but no key frame in {_LONGEST_SECONDS:g} s. Results start with the first"
    require_backend(job.settings, render_node, source)
    return description


class _LongWait(Exception):
    """No key frame has come in time. That is no fault: a run would go on waiting."""


def _stop_a_long_wait(seconds: float) -> None:
    if seconds > _LONGEST_SECONDS:
        raise _LongWait


def _sample(video: Video) -> Sample:
    """Without true timestamps, a camera's pictures are timed as they arrive."""
    sample = Sample()
    video.commit()
    began = time.monotonic()
    for packet in video.packets():
        video.note_frame(0, 0)  # nothing is decoded, which must not count as a stall
        if video.timeline.by_arrival and time.monotonic() - began < _BACKLOG_SECONDS:
            continue
        sample.times.append(
            video.timeline.advance(None if packet.dts is None else float(packet.dts * packet.time_base))
        )
        sample.keys += [len(sample.times) - 1] * video.is_key_frame(packet)
        if sample.is_enough:
            break
    return sample
