"""Opens the stages that a configuration needs. After the start it does so on a thread, while the old ones serve."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from common.errors import FramebusError
from infer_node.configuration import AnalysisSettings, Configuration
from infer_node.models import catalogue
from infer_node.settings import ModelSettings
from infer_node.stage.device import Device
from infer_node.stage.stage import Analysis, Stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """A configuration whose models are ready to run."""

    configuration: Configuration
    default: Analysis | None
    analyses: Mapping[str, Analysis]
    stages: list[Stage]


class Loader:
    """Whoever takes a `Loaded` closes its stages, once a later one no longer has them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._stages: dict[object, Stage] = {}  # those of the latest configuration
        self._loaded: deque[Loaded] = deque()
        self._busy = threading.Lock()

    def load(self, configuration: Configuration, warm_up: bool = False) -> Loaded:
        """If anything fails, no stage is left open for it."""
        stages: dict[object, Stage] = {}
        keys: dict[ModelSettings, object] = {}
        analyses: dict[AnalysisSettings, Analysis] = {}
        with ExitStack() as undo:
            for settings in dict.fromkeys(configuration.all_analyses):
                with settings.blaming("model"):
                    key = keys[settings.model] = keys.get(settings.model) or _identity(settings.model)
                    if (stage := stages.get(key) or self._stages.get(key)) is None:
                        stage = self._device.open_stage(settings.model, warm_up)
                        undo.callback(stage.close)
                with settings.blaming("classes"):
                    stages[key], analyses[settings] = stage, Analysis.of(stage, settings.filter)
            undo.pop_all()
        self._stages = stages
        by_camera = {name: analyses[settings] for name, settings in configuration.analyses.items()}
        default = analyses[configuration.default] if configuration.default else None
        return Loaded(configuration, default, by_camera, list(stages.values()))

    def follow(self, edits: Iterable[Configuration]) -> None:
        threading.Thread(target=self._load_each, args=[edits], name="loader", daemon=True).start()

    def take(self) -> Iterator[Loaded]:
        """The edits that have become ready, in order."""
        while self._loaded:
            yield self._loaded.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._busy.acquire()  # for good: the device must not close under a compilation

    def _load_each(self, edits: Iterable[Configuration]) -> None:
        for configuration in edits:
            with self._busy:
                try:
                    self._loaded.append(self.load(configuration, warm_up=True))
                except Exception as error:  # a family plug-in may raise anything, and the next edit must still be read
                    cause = error if isinstance(error, FramebusError) else repr(error)
                    log.error("the configuration stays as it was: %s", cause)


def _identity(settings: ModelSettings) -> object:
    """Equal for settings that load the same files in the same way. It changes when one of the files does."""
    return replace(settings, model="", labels=None), catalogue.versions(settings)
