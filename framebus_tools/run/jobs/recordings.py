"""Asks HTTP addresses whether they hold recordings, where a run must know that before it starts.

Otherwise each decoder finds out for itself, which spares cameras a second connection.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from common.errors import FramebusError
from common.process.isolated import call_isolated
from decoder_node.errors import IsRecording
from decoder_node.tasks import OwnSource
from framebus_tools.run.jobs.job import Job
from framebus_tools.settings import RunSettings

log = logging.getLogger(__name__)

_AT_ONCE = 32
_MOST_UNASKED = 32  # each would get a decoder at once
_TIMEOUTS, _START_SECONDS = 12, 30  # for each turn of `_AT_ONCE`, and for the subprocess

Answer = IsRecording | FramebusError | None


def find(jobs: Sequence[Job], run: RunSettings) -> None:
    """One that does not answer may be a camera that is down. `--output-dir` takes none, so there it has failed."""
    unknown = [job for job in jobs if job.source.may_be_recording]
    if not unknown or not (run.output_dir or run.jobs or len(unknown) > _MOST_UNASKED):
        return
    turns, longest = -(-len(unknown) // _AT_ONCE), max(job.settings.source_timeout for job in unknown)
    sources = [OwnSource(job.source, job.settings) for job in unknown]
    answers = call_isolated(_START_SECONDS + turns * _TIMEOUTS * longest, _ask_all, sources)
    for job, answer in zip(unknown, answers, strict=True):
        if isinstance(answer, IsRecording):
            job.become_file(answer)
        elif answer and run.output_dir and job.runs_for_ever:
            log.error("channel %s: %s", job.channel, answer)
            job.become_file(IsRecording())
            job.error, job.done = answer, True


def _ask_all(sources: list[OwnSource]) -> list[Answer]:
    """Runs in a subprocess, which keeps FFmpeg out of the launcher and can be ended at once."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(_ask, sources))


def _ask(own: OwnSource) -> Answer:
    from decoder_node.sources.demuxer import Demuxer
    from decoder_node.sources.opening import open_container

    try:
        with ExitStack() as stack:
            open_container(Demuxer(own.source, own.settings, stack))
    except (IsRecording, FramebusError) as answer:
        return answer
    return None
