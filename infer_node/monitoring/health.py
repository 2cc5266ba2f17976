"""Whether the node makes progress. Any thread may ask."""

import math
from dataclasses import dataclass

from common.process.clock import running_time
from infer_node.pipeline import Pipeline

_STALL_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3
_REST_SECONDS = 20.0


@dataclass
class Health:
    """`pipeline` is None until the loop has started."""

    request_timeout: float
    pipeline: Pipeline | None = None
    ticked: float = 0.0
    is_joining: bool = False
    _failed_at: float = -math.inf

    def note_tick(self, pipeline: Pipeline) -> None:
        self.ticked, self.pipeline = running_time(), pipeline

    def loop_stalled_for(self) -> float:
        return running_time() - self.ticked if self.pipeline else 0.0

    def inference_stuck_for(self) -> float:
        return max((stage.requests.stuck_for() for stage in self.pipeline.stages), default=0) if self.pipeline else 0.0

    def why_unhealthy(self) -> str | None:
        """A fault that a restart might cure, or None. Loading a model is healthy, however long it takes."""
        if self.loop_stalled_for() > _STALL_SECONDS:
            return "the node's loop has stalled"
        if self.inference_stuck_for() > self.request_timeout / 4:
            return "an inference does not return"
        return None

    def is_fit_for_cameras(self) -> bool:
        """For a cluster. A node whose every inference fails gives its cameras up, and tries again after a rest."""
        in_use = [stage for stage in self.pipeline.stages if stage.scheduler.channels] if self.pipeline else []
        if not all(stage.failures_in_a_row >= _FAILURES_IN_A_ROW for stage in in_use):
            self._failed_at = -math.inf
        elif in_use:
            self._failed_at = running_time()
        return not self.why_unhealthy() and running_time() - self._failed_at > _REST_SECONDS

    def why_unready(self) -> str | None:
        if self.pipeline is None:
            return "the node is starting"
        if self.is_joining:
            return "the host has not reached its cluster yet"
        in_use = [stage for stage in self.pipeline.stages if stage.scheduler.channels or stage.failures_in_a_row]
        if in_use and all(stage.failures_in_a_row >= _FAILURES_IN_A_ROW for stage in in_use):
            return "every inference fails"
        return self.why_unhealthy()
