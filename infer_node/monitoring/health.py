"""Whether the node makes progress, as any thread can see it."""

import time
from dataclasses import dataclass

from infer_node.pipeline import Pipeline

_STALL_SECONDS = 5.0
_FAILURES_IN_A_ROW = 3


@dataclass
class Health:
    """The loop sets `pipeline` when it begins, and `ticked` at each tick."""

    request_timeout: float
    pipeline: Pipeline | None = None
    ticked: float = 0.0

    def why_unhealthy(self) -> str | None:
        """What a restart might cure. Loading a model is healthy, however long it takes."""
        if self.pipeline is None:
            return None
        if time.monotonic() - self.ticked > _STALL_SECONDS:
            return "the node's loop has stalled"
        if self.pipeline.requests.stuck_for() > self.request_timeout / 4:
            return "an inference does not return"
        return None

    def why_unready(self) -> str | None:
        if self.pipeline is None:
            return "the node is starting"
        if self.pipeline.failures_in_a_row >= _FAILURES_IN_A_ROW:
            return "every inference fails"
        return self.why_unhealthy()
