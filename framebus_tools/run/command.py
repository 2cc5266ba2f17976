"""From `run`'s options to jobs, and from their ends to an exit status."""

import logging
import os
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack

from common.errors import INTERRUPTED, UsageError
from decoder_node.settings import DecoderSettings
from framebus_tools import printing
from framebus_tools.cli.precedence import Options
from framebus_tools.printing import Result
from framebus_tools.run import inputs
from framebus_tools.run.cameras import CameraJobs
from framebus_tools.run.job import Job
from framebus_tools.run.node import Reported
from framebus_tools.run.output_folder import OutputFolder
from framebus_tools.run.progress import Progress
from framebus_tools.run.supervisor import Edits, Sink, Supervisor
from framebus_tools.settings import RunSettings
from infer_node.models import catalogue
from infer_node.settings import NodeSettings

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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


def run_sources(options: Options) -> int:
    signal.signal(signal.SIGTERM, _interrupt)
    run, node = options.of(RunSettings), options.of(NodeSettings)
    if run.resume and not run.output_dir:
        raise UsageError("--resume needs --output-dir")
    edits = None
    if options.watcher and not (run.input or run.input_list):
        edits = CameraJobs(options.watcher, options.given)
    elif options.watcher:
        logging.warning("-i and --input-list replace the site's cameras, so only its options are used")
    jobs = (edits() or []) if edits else inputs.gather(run, options.of(DecoderSettings))
    if jobs and all(job.done for job in jobs):
        return _exit_status(jobs)
    catalogue.locate(node)  # now, so that a download's progress bar has the terminal to itself
    form = run.format or ("none" if run.output_dir else "text")
    printer = Printer(form)
    with ExitStack() as stack:
        sinks: list[Sink] = [printer]
        if run.output_dir:
            sinks.append(
                stack.enter_context(OutputFolder(run.output_dir, run.resume, jobs, node, options.of(DecoderSettings)))
            )
            edits = None  # the manifest is of these jobs
        sinks.append(stack.enter_context(Progress(jobs, prints_results=form != "none")))
        status, seconds = run_jobs(jobs, node, sinks, run.jobs, edits)
    if form == "text" and seconds is not None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        printing.write_last(printing.text_summary(printer.frames, seconds), not all(job.done for job in jobs))
    return status


def run_jobs(
    jobs: Sequence[Job],
    settings: NodeSettings,
    sinks: Sequence[Sink],
    at_once: int | None = None,
    edits: Edits | None = None,
) -> tuple[int, float | None]:
    """Return the exit status, and the seconds since the node was ready, if it ever was."""
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    seconds = None
    try:
        with Supervisor(jobs, settings, sinks, at_once or max(8, 2 * len(os.sched_getaffinity(0)))) as supervisor:
            try:
                supervisor.run(edits)
            finally:
                _ignore_signals()
                jobs = supervisor.jobs
                seconds = supervisor.node.started_at and time.monotonic() - supervisor.node.started_at
    except Reported as error:
        return error.exit_status, None
    except (KeyboardInterrupt, BrokenPipeError):
        if not all(job.done or job.endless for job in jobs):
            return INTERRUPTED, seconds
    return _exit_status(jobs), seconds


def _exit_status(jobs: Sequence[Job]) -> int:
    return max((job.error.exit_status for job in jobs if job.error), default=0)


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """Clearing up takes two seconds at most, and a second Ctrl-C would leave it half done."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
