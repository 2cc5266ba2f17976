"""Whether the node makes progress. Any thread may ask."""

import math
from dataclasses import dataclass

from common.process.clock import running_time
from infer_node.pipeline import Pipeline

_STALL_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 20.0, 600.0


@dataclass
class Health:
    """`pipeline` is None until the loop has started."""

    request_timeout: float
    pipeline: Pipeline | None = None
    ticked: float = 0.0
    is_joining: bool = False
    _rest: float = 0.0
    _rest_until: float = -math.inf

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
        """For a cluster. A node whose every inference fails gives its cameras up, and rests longer each time."""
        now, stages = running_time(), self.pipeline.stages if self.pipeline else []
        in_use = [stage for stage in stages if stage.scheduler.channels]
        if in_use and all(stage.failures_in_a_row >= _FAILURES_IN_A_ROW for stage in in_use):
            if now >= self._rest_until:
                was_lately = now - self._rest_until < _LONGEST_REST_SECONDS
                self._rest = min(2 * self._rest, _LONGEST_REST_SECONDS) if was_lately else _FIRST_REST_SECONDS
            self._rest_until = now + self._rest
        elif in_use:
            self._rest_until = min(self._rest_until, now)
        elif now >= self._rest_until:
            for stage in stages:
                stage.failures_in_a_row = 0
        return now >= self._rest_until and not self.why_unhealthy()

    def why_unready(self) -> str | None:
        if self.pipeline is None:
            return "the node is starting"
        if self.is_joining:
            return "the host has not reached its cluster yet"
        in_use = [stage for stage in self.pipeline.stages if stage.scheduler.channels or stage.failures_in_a_row]
        if in_use and all(stage.failures_in_a_row >= _FAILURES_IN_A_ROW for stage in in_use):
            return "every inference fails"
        return self.why_unhealthy()
