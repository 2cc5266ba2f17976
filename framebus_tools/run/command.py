"""Puts `framebus run` together from its options."""

import logging
import signal
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from common.errors import UsageError
from common.options import pick
from common.process.signals import STOP_SIGNALS
from decoder_node.settings import DecoderSettings
from framebus_tools import printing
from framebus_tools.cluster.opening import check_cluster, joined
from framebus_tools.run.archive.output_folder import OutputFolder
from framebus_tools.run.jobs import inputs, recordings
from framebus_tools.run.jobs.cameras import SiteJobs
from framebus_tools.run.jobs.job import Job
from framebus_tools.run.progress import Progress
from framebus_tools.run.relaying import Relaying, publishing_for
from framebus_tools.run.running import exit_status, interrupt, run_jobs
from framebus_tools.run.sinks import Printer, Relay, Sink
from framebus_tools.run.view import viewing, with_fixed_address
from framebus_tools.settings import ListenSettings, RunSettings, ViewSettings
from infer_node.configuration import Configuration
from infer_node.models.files import catalogue
from infer_node.settings import NodeSettings

if TYPE_CHECKING:
    from framebus_tools.site.watching import SiteWatcher


def run_sources(options: Mapping[str, Any], given: Mapping[str, Any], watcher: "SiteWatcher | None") -> int:
    """`options` has the value of every option, and `given` those that come from flags and the environment."""
    run, node = pick(RunSettings, options), pick(NodeSettings, options)
    signal.signal(signal.SIGTERM, interrupt)
    run.check()
    check_cluster(options)
    site, configuration = None, Configuration.without_site(node)
    if watcher and not (run.input or run.input_list):
        site, configuration = SiteJobs(watcher.first, given), watcher.first
    elif not node.model:
        raise UsageError("--model is missing")
    elif watcher:
        logging.warning("-i and --input-list replace the site's cameras, so only its options are used")
    page = with_fixed_address(_page_of(run, options, has_site=bool(site)), node.http) if run.view else None
    jobs = site.jobs if site else inputs.gather(run, pick(DecoderSettings, options))
    recordings.find(jobs, run)
    if run.resume:
        _fail_early(jobs)
    if jobs and all(job.done for job in jobs):
        return exit_status(jobs)
    _download_models(configuration)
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


def _page_of(run: RunSettings, options: Mapping[str, Any], has_site: bool) -> ViewSettings:
    """With `-i` it gets no site, or it would miss the site's cameras."""
    page = replace(pick(ViewSettings, options), http=run.view_http, state=options["cluster"] or options["state"])
    return page if has_site else replace(page, config=None)


def _fail_early(jobs: Sequence[Job]) -> None:
    """A camera whose source cannot be found then keeps its earlier results."""
    for job in jobs:
        if job.fault:
            logging.error("channel %s: %s", job.channel, job.fault)
            job.error, job.done = job.fault, True


def _download_models(configuration: Configuration) -> None:
    """Before any child starts, so that a progress bar has the terminal to itself."""
    for analysis in dict.fromkeys(configuration.all_analyses):
        for key, model in analysis.models:
            with analysis.blaming(key):
                catalogue.locate(model)


def _warn_of_files(jobs: Sequence[Job]) -> None:
    if files := [job.channel for job in jobs if not (job.endless or job.fault)]:
        logging.warning("the source of %s is no camera: a host that takes it over reads and counts it again", files[0])
