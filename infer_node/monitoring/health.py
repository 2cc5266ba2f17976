"""Whether the node makes progress. Any thread may ask."""

from dataclasses import dataclass

from common.process.clock import running_time
from infer_node.pipeline import Pipeline

_STALL_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3


@dataclass
class Health:
    """`pipeline` is None until the loop has started."""

    request_timeout: float
    pipeline: Pipeline | None = None
    ticked: float = 0.0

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

    def why_unready(self) -> str | None:
        if self.pipeline is None:
            return "the node is starting"
        in_use = [stage for stage in self.pipeline.stages if stage.scheduler.channels or stage.failures_in_a_row]
        if in_use and all(stage.failures_in_a_row >= _FAILURES_IN_A_ROW for stage in in_use):
            return "every inference fails"
        return self.why_unhealthy()
