"""From `run`'s options to jobs, and from their ends to an exit status."""

import logging
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.errors import INTERRUPTED, UsageError
from common.options import pick
from common.process.signals import STOP_SIGNALS
from decoder_node.settings import DecoderSettings
from framebus_tools import printing
from framebus_tools.cluster.opening import check_cluster, joined
from framebus_tools.printing import Result
from framebus_tools.run import inputs, recordings
from framebus_tools.run.archive.output_folder import OutputFolder
from framebus_tools.run.cameras import SiteJobs
from framebus_tools.run.job import Job
from framebus_tools.run.node import Reported
from framebus_tools.run.progress import Progress
from framebus_tools.run.relaying import Relaying, publishing_for
from framebus_tools.run.supervisor import Relay, Sink, Supervisor
from framebus_tools.run.view import viewing, with_fixed_address
from framebus_tools.settings import ListenSettings, RunSettings, ViewSettings
from infer_node.configuration import Configuration
from infer_node.hosting import Hosting
from infer_node.models.files import catalogue
from infer_node.settings import NodeSettings

if TYPE_CHECKING:
    from framebus_tools.site.watching import SiteWatcher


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


def run_sources(options: Mapping[str, Any], given: Mapping[str, Any], watcher: "SiteWatcher | None") -> int:
    """`options` has the value of every option, and `given` those that come from flags and the environment."""
    run, node = pick(RunSettings, options), pick(NodeSettings, options)
    signal.signal(signal.SIGTERM, _interrupt)
    run.check()
    check_cluster(options)
    site, configuration = None, Configuration.without_site(node)
    if watcher and not (run.input or run.input_list):
        site, configuration = SiteJobs(watcher.first, given), watcher.first
    elif not node.model:
        raise UsageError("--model is missing")
    elif watcher:
        logging.warning("-i and --input-list replace the site's cameras, so only its options are used")
    page = None
    if run.view:
        own = {"http": run.view_http} | ({} if site else {"config": None})  # or the page would miss the site's cameras
        own |= {"state": options["cluster"]} if options["cluster"] else {}
        page = with_fixed_address(pick(ViewSettings, {**options, **own}), node.http)
    jobs = site.jobs if site else inputs.gather(run, pick(DecoderSettings, options))
    recordings.find(jobs, run)
    for job in jobs:
        if job.fault and run.resume:  # so that it keeps its earlier results
            logging.error("channel %s: %s", job.channel, job.fault)
            job.error, job.done = job.fault, True
    if jobs and all(job.done for job in jobs):
        return _exit_status(jobs)
    for analysis in dict.fromkeys(configuration.all_analyses):
        for key, model in analysis.models:
            with analysis.blaming(key):
                catalogue.locate(model)  # now, so that a download's progress bar has the terminal to itself
    form = run.format or ("none" if run.output_dir else "text")
    printer = Printer(form)
    with ExitStack() as stack:
        sinks: list[Sink] = [printer]
        stored: dict[Job, Path] = {}
        if (host := stack.enter_context(joined(options, configuration))) and site:
            _warn_of_files(jobs)
            site.share_with(host)
            jobs, node = [], replace(node, in_cluster=True)
        if page:
            listen = pick(ListenSettings, {**options, "from_": (options["cluster"],)}) if host else None
            node, history = stack.enter_context(
                viewing(page, node, run.track, options["keep_days"], not run.output_dir, listen)
            )
            given = {**given, **history}
        if run.output_dir:
            folder = OutputFolder(run.output_dir, run.resume, jobs, options, configuration)
            sinks.append(stack.enter_context(folder))
            stored = {job: folder.file_of(job) for job in jobs if job.done and not job.error}
            site = None  # the manifest is of these jobs, so edits are not followed
        relay: Relay | None = None
        if run.track:
            from framebus_tools.run.tracking import open_tracking

            tracking = stack.enter_context(open_tracking(options["config"], given, node, jobs, printer, host))
            sinks[0] = relay = tracking
            tracking.count_again(stored)
            node = replace(node, previews=node.previews or tracking.wants_previews)
        elif host:
            relay = relaying = Relaying(stack.enter_context(publishing_for(node, host)))
            sinks.insert(0, relaying)
        if site and watcher:
            site.watch(watcher.edits())
        sinks.append(stack.enter_context(Progress(jobs, prints_results=form != "none")))
        status, seconds = run_jobs(jobs, node, configuration, sinks, run.jobs, site, relay)
    if form == "text" and seconds is not None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        printing.write_last(printing.text_summary(printer.frames, seconds), not all(job.done for job in jobs))
    return status


def run_jobs(
    jobs: Sequence[Job],
    settings: NodeSettings,
    configuration: Configuration,
    sinks: Sequence[Sink],
    at_once: int | None = None,
    site: SiteJobs | None = None,
    relay: Relay | None = None,
) -> tuple[int, float | None]:
    """Return the exit status, and the seconds since the node was ready, if it ever was."""
    for number in STOP_SIGNALS:
        signal.signal(number, partial(_leave, site.host) if site and site.host else _interrupt)
    seconds = None
    try:
        with Supervisor(jobs, settings, configuration, sinks, at_once, relay) as supervisor:
            try:
                supervisor.run(site)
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


def _warn_of_files(jobs: Sequence[Job]) -> None:
    if files := [job.channel for job in jobs if not (job.endless or job.fault)]:
        logging.warning("the source of %s is no camera: a host that takes it over reads and counts it again", files[0])


def _exit_status(jobs: Sequence[Job]) -> int:
    return max((job.error.exit_status for job in jobs if job.error), default=0)


def _leave(host: Hosting, *_: object) -> None:
    """A second signal does not wait for other hosts to take the cameras."""
    host.leave()
    for number in STOP_SIGNALS:
        signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """Ignore a second Ctrl-C, which would interrupt the clean-up. That takes two seconds at most."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
