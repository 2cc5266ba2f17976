"""Runs jobs until they end or a signal comes, and gives the exit status."""

import signal
import time
from collections.abc import Callable, Sequence
from functools import partial

from common.errors import INTERRUPTED
from common.process.signals import STOP_SIGNALS
from framebus_tools.run.jobs.cameras import SiteJobs
from framebus_tools.run.jobs.job import Job
from framebus_tools.run.processes.node import Reported
from framebus_tools.run.sinks import Relay, Sink
from framebus_tools.run.supervisor import Supervisor
from infer_node.configuration import Configuration
from infer_node.hosting import Hosting
from infer_node.settings import NodeSettings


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
    _on_signals(partial(_leave, site.host) if site and site.host else interrupt)
    seconds = None
    try:
        with Supervisor(jobs, settings, configuration, sinks, at_once, relay) as supervisor:
            try:
                supervisor.run(site)
            finally:
                _on_signals(signal.SIG_IGN)
                jobs = supervisor.jobs
                seconds = supervisor.node.started_at and time.monotonic() - supervisor.node.started_at
    except Reported as error:
        return error.exit_status, None
    except (KeyboardInterrupt, BrokenPipeError):
        if not all(job.done or job.endless for job in jobs):
            return INTERRUPTED, seconds
    return exit_status(jobs), seconds


def exit_status(jobs: Sequence[Job]) -> int:
    return max((job.error.exit_status for job in jobs if job.error), default=0)


def interrupt(*_: object) -> None:
    """A second Ctrl-C is ignored, since it would interrupt the clean-up. That takes two seconds at most."""
    _on_signals(signal.SIG_IGN)
    raise KeyboardInterrupt


def _leave(host: Hosting, *_: object) -> None:
    """A second signal does not wait for other hosts to take the cameras."""
    host.leave()
    _on_signals(interrupt)


def _on_signals(handler: Callable[..., None] | signal.Handlers) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)
