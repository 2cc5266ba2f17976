"""A site's cameras as a run's jobs."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from common.bus.protocol import Camera
from common.errors import FramebusError
from decoder_node.settings import DecoderSettings, settings_for
from decoder_node.sources.source import Source
from framebus_tools.run.job import Job

if TYPE_CHECKING:
    from framebus_tools.site.watching import Watcher

log = logging.getLogger(__name__)


class CameraJobs:
    def __init__(self, watcher: "Watcher", given: Mapping[str, Any]) -> None:
        self._watcher, self._given = watcher, given
        self._jobs: dict[tuple[str, str], Job] = {}

    def __call__(self, labels: Mapping[int, str] | None = None) -> list[Job] | None:
        """All the jobs, at first and after an edit. A camera that has not changed keeps its job."""
        if (cameras := self._watcher.new_cameras(labels)) is None:
            return None
        keyed = {(camera.name, camera.revision): camera for camera in cameras.values()}
        self._jobs = {key: self._jobs.get(key) or self._job(camera) for key, camera in keyed.items()}
        return list(self._jobs.values())

    def _job(self, camera: Camera) -> Job:
        try:
            settings = settings_for(camera, self._given)
            return Job(camera.name, Source.parse(camera.source, settings.user, settings.secret), settings)
        except FramebusError as error:
            log.error("camera %s: %s", camera.name, error)
            return Job(
                camera.name, Source("video", camera.name, (camera.name,)), DecoderSettings(), error=error, done=True
            )
