"""A site's cameras as a run's jobs. The node hands each camera to its decoder, as it does under `framebus infer`."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from common.bus.protocol import RETRY_FAILED_SECONDS, Camera
from common.errors import FramebusError
from common.sanitize import printable, redact
from decoder_node.settings import DecoderSettings, settings_for
from decoder_node.sources.source import Source
from decoder_node.tasks import SiteCamera, for_decoders
from framebus_tools.run.jobs.job import Job
from infer_node.configuration import Configuration
from infer_node.hosting import Hosting
from infer_node.notices import Rejection, Share


class SiteJobs:
    """`jobs` are those of the configuration that the node has in force. `given` holds flags and the environment.

    With a `host`, they are only those of its `share`.
    """

    def __init__(self, configuration: Configuration, given: Mapping[str, Any]) -> None:
        self._given = for_decoders(given)
        self.host: Hosting | None = None
        self.share: Share | None = None
        self._edits: SimpleQueue[Configuration | Rejection] = SimpleQueue()
        self._configuration, self._edited = configuration, False
        self._first_jobs = self.jobs = self._jobs_for(configuration, keep=[])
        self._open_ended = any(job.runs_for_ever for job in self.jobs)  # more than a batch of files, now or earlier

    def share_with(self, host: Hosting) -> None:
        self.host, self.share, self.jobs, self._open_ended = host, Share({}), [], True

    def watch(self, edits: Iterable[Configuration | Rejection]) -> None:
        def collect() -> None:
            for edit in edits:
                self._edits.put(edit)

        threading.Thread(target=collect, name="site", daemon=True).start()

    def next_edit(self) -> Configuration | Rejection | None:
        return None if self._edits.empty() else self._edits.get()

    def jobs_for(self, configuration: Configuration) -> list[Job]:
        """A camera that has not changed keeps its job."""
        return self._jobs_for(configuration, keep=self.jobs)

    def follow(self, in_force: Configuration) -> bool:
        """Bring `jobs` up to date with the node, and try failed cameras again. Returns whether they have changed."""
        before = self.jobs
        if edited := in_force is not self._configuration:
            self._configuration, self._edited = in_force, True
            if self.host:
                self.host.follow(in_force)
        if moved := self.host and self.host.share is not self.share:
            self.share = self.host.share
        keep = [job for job in before if not self._is_due_for_retry(job)]
        if not (edited or moved) and len(keep) == len(before):
            return False
        self.jobs = self._jobs_for(in_force, keep)
        errors = {(job.channel, job.revision): job.error for job in before if job.error}
        for job in self.jobs:
            job.earlier_error = errors.get((job.channel, job.revision), job.earlier_error)
        self._open_ended |= any(job.runs_for_ever for job in self.jobs) or all(job.done for job in self.jobs)
        return self.jobs != before

    @property
    def awaits_edit(self) -> bool:
        """Whether the run goes on though no job is left. A site of files ends when they do, but no edit ends a site."""
        return not self.jobs or (self._edited and (self._open_ended or any(map(self._broken_by_edit, self.jobs))))

    def _jobs_for(self, configuration: Configuration, keep: list[Job]) -> list[Job]:
        known = {(job.channel, job.revision): job for job in keep}
        site = (configuration.cameras or {}).values()
        cameras = [camera for camera in site if not self.share or camera.name in self.share.terms]
        return [known.get((camera.name, camera.revision)) or self._new_job(camera) for camera in cameras]

    def _broken_by_edit(self, job: Job) -> bool:
        return bool(job.error) and job not in self._first_jobs

    def _is_due_for_retry(self, job: Job) -> bool:
        """A file that failed part of the way through is not retried, because its results would come twice."""
        return (
            bool(job.error)
            and (job.endless or not job.position.sent)
            and (self._open_ended or self._broken_by_edit(job))
            and time.monotonic() > job.ended_at + RETRY_FAILED_SECONDS
        )

    def _new_job(self, camera: Camera) -> Job:
        task = SiteCamera(camera.revision, self._given)
        settings = DecoderSettings()
        try:
            settings = settings_for(camera, self._given)
            return Job(camera.name, Source.of_camera(camera.source, settings), settings, camera=task)
        except FramebusError as error:  # its decoder will fail in the same way, and put that in the channel's status
            place = camera.source if os.path.isabs(camera.source) else camera.name  # an address may hold a password
            source = Source("video", printable(redact(place)), (place,))
            return Job(camera.name, source, replace(settings, loop=False, live=False), camera=task, fault=error)
