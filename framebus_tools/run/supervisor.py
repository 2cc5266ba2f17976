"""Keeps a node and its decoders going, and passes each frame's result on exactly once."""

import logging
import os
import select
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from common.bus.directory import MAX_PATH_BYTES, Bus
from common.bus.protocol import MAX_REASON, SourceState
from common.errors import FramebusError, UsageError
from common.sanitize import printable
from decoder_node.errors import IsRecording
from decoder_node.sources.pipe import READ_ONCE
from framebus_tools.run.jobs.cameras import SiteJobs
from framebus_tools.run.jobs.job import Job
from framebus_tools.run.jobs.limits import files_at_once
from framebus_tools.run.processes.child import Child, end_all
from framebus_tools.run.processes.fork_server import ForkServer
from framebus_tools.run.processes.node import MAX_CRASHES, NodeProcess
from framebus_tools.run.sinks import Relay, Sink
from infer_node.configuration import Configuration
from infer_node.notices import Notice, Outcome, Rejection, Share, Watched
from infer_node.publish.feed import Record
from infer_node.settings import NodeSettings

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.25
_PAUSE_SECONDS = 0.02  # waking for every result would take a few per cent of two cores
_MOST_THAT_STAY = 100  # a longer list of sources is an archive, whose finished files need no status for good


class Supervisor:
    """Files take turns, `at_once` at a time. Sources that do not wait, or do not end, never queue."""

    def __init__(
        self,
        jobs: Sequence[Job],
        settings: NodeSettings,
        configuration: Configuration,
        sinks: Sequence[Sink],
        at_once: int | None,
        relay: Relay | None = None,
    ) -> None:
        self._sinks, self._most_at_once, self._relay = sinks, at_once, relay
        self._decoders: dict[Job, Child] = {}
        self._jobs: dict[str, Job] = {}
        self._active: list[Job] = []
        self._watched, self._followed = Watched(frozenset()), configuration
        self._share: Share | None = None
        self._at_once = max(1, files_at_once(jobs, at_once))
        self._forks = ForkServer()
        self._adopt(jobs)
        self._pause = _PAUSE_SECONDS if settings.mode == "throughput" else 0.0
        with ExitStack() as stack:
            self._bus = str(Bus(settings.bus or stack.enter_context(folder_for_sockets())).directory)
            if relay:
                settings = replace(settings, publish=None, private_endpoint=None, wait_for_subscriber=False)
                settings = replace(settings, secret_key=None, allowed_keys=None)
            settings = replace(settings, bus=self._bus)
            self.node = stack.enter_context(NodeProcess(settings, configuration, self._standing, bool(relay)))
            stack.enter_context(self._forks)
            self._hangups = stack.enter_context(select.epoll())  # one fd to poll, however many decoders there are
            self._close = stack.pop_all().close

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def run(self, site: SiteJobs | None) -> None:
        """Returns when every job is done, unless the site awaits an edit. In a cluster, when its host has left."""
        if site and site.host:
            self._forks.warm_up()
        while not self._is_over(site):
            self._pass_results_on()
            if site:
                self._follow(site)
            self._start_decoders()
            self._pass_on_for(_ROUND_SECONDS)
            ended = self._reap_decoders()
            self._pass_results_on()  # a decoder ends only after its last result is in the feed
            for job, ending, outcome in ended:
                self._settle(job, ending, outcome)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.node.tell(*(self._outcome(job, "offline", "the run was stopped") for job in self._active))
            end_all(self._decoders.values())
            for status in self.node.stop():
                if self._relay:
                    self._relay.heard(Record.STATUS, status)
        finally:
            self._close()

    def _is_over(self, site: SiteJobs | None) -> bool:
        if site and site.host:
            return site.host.has_left()
        return not (self._active or self._queue or (site and site.awaits_edit))

    def _standing(self) -> Iterator[Notice]:
        yield self._watched
        if self._share:
            yield self._share
        for job in self._active:
            if job.earlier_error and not job.position.sent:
                yield self._outcome(job, "failed", str(job.earlier_error))
        yield from self._endings()

    def _endings(self) -> list[Outcome]:
        return [self._ending_of(job) for job in self._jobs.values() if job.done and self._stays(job)]

    def _stays(self, job: Job) -> bool:
        return bool(job.camera) or len(self._jobs) <= _MOST_THAT_STAY

    def _ending_of(self, job: Job) -> Outcome:
        return self._outcome(job, "failed", str(job.error)) if job.error else self._outcome(job, "ended", "")

    def _outcome(self, job: Job, state: SourceState, reason: str) -> Outcome:
        return Outcome(job.channel, state, printable(reason)[:MAX_REASON], job.revision, self._stays(job))

    def _adopt(self, jobs: Sequence[Job]) -> None:
        started, left = set(self._active), [job for job in jobs if not job.done]
        self._active = [job for job in left if not job.queues or job in started]
        self._queue = deque(job for job in left if job.queues and job not in started)
        self._jobs = {job.channel: job for job in jobs}
        self._forks.expect(len(left))
        end_all([self._decoders.pop(job) for job in self._decoders.keys() - self._active])

    def _follow(self, site: SiteJobs) -> None:
        """An edit goes to the node first. Decoders start and stop only once the node has accepted it."""
        while edit := site.next_edit():
            if isinstance(edit, Rejection):
                self.node.reject(edit)
                continue
            try:
                files_at_once(site.jobs_for(edit), self._most_at_once)
                self.node.propose(edit)
            except UsageError as error:
                self.node.reject(Rejection.logged(edit.serial, error))
        if site.host and self.node.pulse:
            site.host.note_pulse(self.node.pulse)
            self.node.pulse = None
        has_changed = site.follow(self.node.in_force)
        if site.share and site.share is not self._share:
            self._share = site.share
            self.node.tell(site.share)
        if has_changed:
            with suppress(UsageError):  # the edit was within the limits, but a camera may since have been retried
                self._at_once = max(1, files_at_once(site.jobs, self._most_at_once))
            self._adopt(site.jobs)
        if self.node.in_force is not self._followed:  # two edits that cancel out keep a job, but reset its status
            self._followed = self.node.in_force
            self.node.tell(*self._endings())

    def _pass_on_for(self, seconds: float) -> None:
        """Pass results on until the time is up or a decoder hangs up. Their heartbeats can wait for the next round."""
        poll = select.poll()
        node_fds, hangups = self.node.fds, self._hangups.fileno()
        for fd in (*node_fds, hangups):
            poll.register(fd, select.POLLIN)
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            time.sleep(self._pause)
            woken = poll.poll(left * 1000)
            self._pass_results_on()
            if self.node.fds != node_fds or any(fd == hangups or events & select.POLLHUP for fd, events in woken):
                return

    def _pass_results_on(self) -> None:
        if self._relay:
            self._relay.tick(self._jobs, self.node.in_force.serial)
            if (watched := Watched(self._relay.watched)) != self._watched:
                self._watched = watched
                self.node.tell(watched)
        for kind, results in self.node.records():
            if self._relay and kind in (Record.STATUS, Record.PREVIEW):
                self._relay.heard(kind, *results)
                continue
            # Decoders that are not ours may have joined through --bus.
            fresh = [r for r in results if r["channel"] not in self._jobs or self._jobs[r["channel"]].advance(r)]
            if kind == Record.LOST:
                for job in filter(None, (self._jobs.get(result["channel"]) for result in fresh)):
                    job.lost += 1
            elif fresh:
                for sink in self._sinks:
                    sink.analysed(fresh)

    def _start_decoders(self) -> None:
        self._forks.watch()
        for _ in range(min(len(self._queue), self._at_once - sum(job.queues for job in self._active))):
            self._active.append(self._queue.popleft())
        for job in self._active:
            if job not in self._decoders and time.monotonic() >= job.not_before and self._forks.has_room:
                fds = job.inherited_fds
                self._decoders[job] = self._forks.fork(job.channel, (job.task, self._bus, job.position), fds)
                self._hangups.register(self._decoders[job], select.EPOLLHUP)
                for fd in fds:  # or a pipe's writer would wait for us once the decoder has ended
                    os.close(fd)

    def _reap_decoders(self) -> list[tuple[Job, str, object]]:
        endings = {job: child.ending() for job, child in self._decoders.items()}
        return [(job, ending, self._decoders.pop(job).outcome) for job, ending in endings.items() if ending]

    def _settle(self, job: Job, ending: str, outcome: object) -> None:
        if isinstance(outcome, IsRecording):
            self._requeue(job, outcome)
            return
        if isinstance(outcome, int):
            job.damage = outcome
            if job.lost and not job.source.camera:
                self._fail(job, f"inference failed on {job.lost} frames")
        elif isinstance(outcome, FramebusError):
            job.error = outcome
        elif job.source.pipe:
            self._fail(job, f"its decoder {ending}, and {READ_ONCE}")
        else:
            job.not_before = time.monotonic() + job.backoff.next_pause()
            if job.source.camera or job.backoff.failures < MAX_CRASHES:
                log.warning("the decoder of channel %s %s; restarting it", job.channel, ending)
                return
            self._fail(job, f"its decoder {ending}, and has failed {MAX_CRASHES} times with no result: giving up")
        job.done, job.ended_at = True, time.monotonic()
        self._active.remove(job)
        self.node.tell(self._ending_of(job))
        for sink in self._sinks:
            sink.finished(job)

    def _requeue(self, job: Job, recording: IsRecording) -> None:
        job.become_file(recording)
        self.node.tell(self._outcome(job, "starting", "it is a recording, and waits for its turn"))
        self._active.remove(job)
        self._at_once = max(1, files_at_once(self.jobs, self._most_at_once))
        self._adopt(self.jobs)

    def _fail(self, job: Job, reason: str) -> None:
        job.error = FramebusError(f"{job.source.name}: {reason}")
        log.error("%s", job.error)


def folder_for_sockets() -> "tempfile.TemporaryDirectory[str]":
    """Private, and with a path that is short enough."""
    roomy = len(tempfile.gettempdir().encode(errors="replace")) + len("/framebus-XXXXXXXX") <= MAX_PATH_BYTES
    return tempfile.TemporaryDirectory(prefix="framebus-", dir=None if roomy else "/tmp")
