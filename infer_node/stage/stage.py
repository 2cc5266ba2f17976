"""One compiled model, with its canvas, scheduler, request pool and reader of outputs."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from infer_node.memory.interface import Importer
from infer_node.models.detector import Detector
from infer_node.models.filter import Filter
from infer_node.models.network import Network
from infer_node.settings import FilterSettings
from infer_node.stage.requests import RequestPool
from infer_node.stage.scheduler import Scheduler

N = TypeVar("N", bound=Network, covariant=True)


@dataclass(eq=False)
class Stage(Generic[N]):
    """All channels that have this model share it. `summary` is for the log, and `warning` for their status."""

    network: N
    importer: Importer
    scheduler: Scheduler[Any]
    requests: RequestPool[Any]
    summary: str = ""
    warning: str = ""
    on_cpu: bool = True
    failures_in_a_row: int = 0
    error_logged_at: float = float("-inf")

    @property
    def idle(self) -> bool:
        return not self.scheduler.channels and not self.requests.busy

    def close(self) -> None:
        self.requests.close()


@dataclass(frozen=True)
class Analysis:
    """What a channel's frames go through. `filter` is `settings`, with the classes as this model numbers them."""

    stage: Stage[Detector]
    settings: FilterSettings
    filter: Filter

    @classmethod
    def of(cls, stage: Stage[Detector], settings: FilterSettings) -> "Analysis":
        return cls(stage, settings, Filter.of(settings, stage.network.labels, stage.network.name))
