"""What may change while the node runs: the cameras, and the model and filter of each."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from common.bus.protocol import MAX_SECONDARY, Camera
from common.errors import FramebusError, UsageError
from common.options import pick
from infer_node.settings import ChainSettings, FilterSettings, ModelSettings, NodeSettings, SecondarySettings


class Origin(NamedTuple):
    """Where an option is written. `key` is such as `cameras.gate.model`."""

    path: str
    line: int
    key: str


@dataclass(frozen=True)
class AnalysisSettings:
    """A channel's models and filter. `origins` has those of the options that come from `site.yaml`."""

    model: ModelSettings
    filter: FilterSettings
    secondary: tuple[SecondarySettings, ...] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "AnalysisSettings":
        model, entries = pick(ModelSettings, options), pick(ChainSettings, options).secondary
        if len(entries) > MAX_SECONDARY:
            raise UsageError(f"the limit is {MAX_SECONDARY} secondary models")
        parsed = (SecondarySettings.parse(entry) if isinstance(entry, str) else entry for entry in entries)
        secondary = tuple(replace(each, cache_dir=model.cache_dir, model_mirror=model.model_mirror) for each in parsed)
        return cls(model, pick(FilterSettings, options), secondary)

    @property
    def models(self) -> list[tuple[str, ModelSettings]]:
        """The detector and the secondary models, each with the key that names it."""
        return [("model", self.model), *(("secondary", each.classifier) for each in self.secondary)]

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Add the key's place in the file to any error."""
        try:
            yield
        except FramebusError as error:
            if not (origin := self.origins.get(key)):
                raise
            raise type(error)(f"{origin.path}, line {origin.line}: {origin.key} is wrong: {error}") from None


@dataclass(frozen=True)
class Configuration:
    """The cameras and their models. A node applies all of a new configuration, or none of it.

    Attributes:
        default: The models and filter of channels that are not among the cameras. None if only cameras name a model.
        cameras: Each camera's source and decoder options. None if there is no site.
        analyses: Each camera's models and filter, which stay in the node.
        serial: Counts the edits.
        digest: A hash of the site's text, so that the hosts of a cluster can compare their sites.
    """

    default: AnalysisSettings | None
    cameras: Mapping[str, Camera] | None = None
    analyses: Mapping[str, AnalysisSettings] = field(default_factory=dict)
    serial: int = 0
    digest: str = ""

    @classmethod
    def without_site(cls, settings: NodeSettings) -> "Configuration":
        return cls(AnalysisSettings.of(vars(settings)))

    @property
    def all_analyses(self) -> list[AnalysisSettings]:
        return [*filter(None, [self.default]), *self.analyses.values()]
