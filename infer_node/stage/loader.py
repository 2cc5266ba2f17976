"""Opens the stages that a configuration needs. After the start it does so on a thread, while the old ones serve."""

import logging
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from common.errors import FramebusError
from common.file_version import FileVersion, file_version
from common.sanitize import for_publishing
from infer_node.configuration import AnalysisSettings, Configuration
from infer_node.models.files import catalogue
from infer_node.models.files.companions import companion_files
from infer_node.notices import Rejection
from infer_node.settings import ModelSettings
from infer_node.stage.device import Device
from infer_node.stage.stage import Analysis, Stage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    """A configuration whose models are ready to run. `complaint` names any that stay as they were loaded."""

    configuration: Configuration
    default: Analysis | None
    analyses: Mapping[str, Analysis]
    stages: list[Stage[Any]]
    complaint: str = ""


class _StageKey(NamedTuple):
    """Equal for settings that load the same files in the same way. It changes when one of the files does."""

    name: str
    options: ModelSettings
    files: tuple[FileVersion, ...]

    @classmethod
    def of(cls, settings: ModelSettings) -> "_StageKey":
        path = catalogue.locate(settings)
        files = [path, *companion_files(path), *([Path(settings.labels)] if settings.labels else [])]
        options = replace(settings, model="", labels=None, cache_dir=None, model_mirror=None)
        return cls(path.name, options, tuple(map(file_version, files)))


class Loader:
    """Reuses the stages that an edit leaves unchanged. The caller closes a stage once no `Loaded` has it any more."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._stages: dict[ModelSettings, tuple[_StageKey, Stage[Any]]] = {}  # those of the latest configuration
        self._loaded: deque[Loaded | Rejection] = deque()
        self._complaints: list[str] = []  # of the present load
        self._busy = threading.Lock()

    def load(self, configuration: Configuration, serving: bool = False) -> Loaded:
        """If anything fails, no stage is left open for it. `serving` says that other stages are at work."""
        stages: dict[ModelSettings, tuple[_StageKey, Stage[Any]]] = {}
        analyses: dict[AnalysisSettings, Analysis] = {}
        reusable, self._complaints = dict(self._stages.values()), []
        with ExitStack() as undo:
            for settings in dict.fromkeys(configuration.all_analyses):
                for key, model in settings.models:
                    if model not in stages:
                        with settings.blaming(key):
                            stages[model] = self._stage_for(model, reusable, serving, undo)
                with settings.blaming("classes"):
                    plain = Analysis.of(stages[settings.model][1], settings.filter)
                with settings.blaming("secondary"):
                    secondary = [(stages[each.classifier][1], each) for each in settings.secondary]
                    analyses[settings] = plain.followed_by(secondary)
            undo.pop_all()
        self._stages = stages
        by_camera = {name: analyses[settings] for name, settings in configuration.analyses.items()}
        default = analyses[configuration.default] if configuration.default else None
        complaint = for_publishing("; ".join(self._complaints))
        return Loaded(configuration, default, by_camera, list(dict(stages.values()).values()), complaint)

    def follow(self, edits: Iterable[Configuration | Rejection]) -> None:
        threading.Thread(target=self._load_each, args=[edits], name="loader", daemon=True).start()

    def take(self) -> Iterator[Loaded | Rejection]:
        """The edits that have become ready or were rejected, in order."""
        while self._loaded:
            yield self._loaded.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._busy.acquire()  # for good: the device must not close under a compilation

    def _stage_for(
        self, model: ModelSettings, reusable: dict[_StageKey, Stage[Any]], serving: bool, undo: ExitStack
    ) -> tuple[_StageKey, Stage[Any]]:
        """A running model whose files have gone or are broken stays as it is, so that it blocks no other edit."""
        try:
            if (key := _StageKey.of(model)) not in reusable:
                if serving:
                    self._device.compile_ahead(model)
                reusable[key] = self._device.open_stage(model)
                undo.callback(reusable[key].close)
        except FramebusError as error:
            if model not in self._stages:
                raise
            key, stage = self._stages[model]
            self._complaints.append(f"{stage.network.name} stays as it was loaded: {error}")
            log.error("%s", self._complaints[-1])
        return key, reusable[key]

    def _load_each(self, edits: Iterable[Configuration | Rejection]) -> None:
        for edit in edits:
            with self._busy:
                try:
                    self._loaded.append(edit if isinstance(edit, Rejection) else self.load(edit, serving=True))
                except Exception as error:  # a family plug-in may raise anything, and the next edit must still be read
                    cause = error if isinstance(error, FramebusError) else repr(error)
                    self._loaded.append(Rejection.logged(edit.serial, cause))
