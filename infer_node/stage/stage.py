"""One compiled model, with its canvas, scheduler, request pool and reader of outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from infer_node.memory.interface import Importer
from infer_node.models.classes import overlap
from infer_node.models.classifiers.chaining import secondary_classes
from infer_node.models.classifiers.classifier import Classifier
from infer_node.models.detector import Detector
from infer_node.models.filter import Filter
from infer_node.models.network import Network
from infer_node.settings import FilterSettings, SecondarySettings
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
        return not self.scheduler.queues and not self.requests.busy

    def close(self) -> None:
        self.requests.close()


@dataclass(frozen=True)
class Secondary:
    """A secondary model, for the objects of these `classes`, as the channel's detector numbers them. None is all."""

    stage: Stage[Classifier]
    settings: SecondarySettings
    classes: frozenset[int] | None


@dataclass(frozen=True)
class Analysis:
    """What a channel's frames go through. `filter` is `settings`, with the classes as this model numbers them."""

    stage: Stage[Detector]
    settings: FilterSettings
    filter: Filter
    secondary: tuple[Secondary, ...] = ()

    @classmethod
    def of(cls, stage: Stage[Detector], settings: FilterSettings) -> "Analysis":
        return cls(stage, settings, Filter.of(settings, stage.network.labels, stage.network.name))

    @property
    def stages(self) -> list[Stage[Any]]:
        return [self.stage, *(each.stage for each in self.secondary)]

    def followed_by(self, models: Sequence[tuple[Stage[Classifier], SecondarySettings]]) -> "Analysis":
        """One is left out if the filter publishes none of its classes."""
        detector = self.stage.network
        classes = secondary_classes(detector, [(stage.network, settings) for stage, settings in models])
        secondary = [Secondary(*model, own) for model, own in zip(models, classes, strict=True)]
        return replace(self, secondary=tuple(each for each in secondary if overlap(each.classes, self.filter.classes)))
