"""From `run`'s options to jobs, and from their ends to an exit status."""

import logging
import signal
import time
from collections.abc import Sequence

from common.errors import INTERRUPTED, UsageError
from decoder_node.settings import DecoderSettings
from decoder_node.source import Source, SourceError, split_inputs
from framebus_tools import printing
from framebus_tools.printing import Result
from framebus_tools.run.job import Job
from framebus_tools.run.node import Reported
from framebus_tools.run.supervisor import Sink, Supervisor
from framebus_tools.settings import RunSettings
from infer_node.models import catalogue
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)


class Printer:
    def __init__(self, form: str) -> None:
        self._render = {"text": printing.as_text, "jsonl": printing.as_jsonl}.get(form)
        self.frames = 0

    def analysed(self, batch: Sequence[Result]) -> None:
        if self._render:
            printing.write(self._render(batch))
        self.frames += len(batch)

    def finished(self, job: Job) -> None:
        pass


def run_sources(run: RunSettings, node: NodeSettings, decoder: DecoderSettings) -> int:
    names = [name for value in run.input for name in split_inputs(value)]
    if not names:
        raise UsageError("-i names no source")
    jobs = []
    for channel, name in enumerate(names):
        try:
            jobs.append(Job(str(channel), Source.parse(name), decoder))
        except SourceError as error:
            log.error("%s", error)
    if not jobs:
        return 1
    printer = Printer(run.format)
    status, seconds = run_jobs(jobs, node, printer)
    if run.format == "text" and seconds is not None:
        interrupted = not all(job.done for job in jobs)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        printing.write_last(printing.text_summary(printer.frames, seconds), interrupted)
    return status or int(len(jobs) < len(names))


def run_jobs(jobs: Sequence[Job], settings: NodeSettings, sink: Sink) -> tuple[int, float | None]:
    """Return the exit status, and the seconds since the node was ready, if it ever was."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    seconds = None
    try:
        catalogue.locate(settings)  # so that a download's progress bar has the terminal to itself
        with Supervisor(jobs, settings, sink) as supervisor:
            try:
                supervisor.run()
            finally:
                _ignore_signals()
                seconds = supervisor.node.started_at and time.monotonic() - supervisor.node.started_at
    except Reported as error:
        return error.exit_status, None
    except (KeyboardInterrupt, BrokenPipeError):
        if not all(job.done or job.endless for job in jobs):
            return INTERRUPTED, seconds
    return max((job.error.exit_status for job in jobs if job.error), default=0), seconds


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """Clearing up takes two seconds at most, and a second Ctrl-C would leave it half done."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
