"""One channel's state and counters, which outlive its decoders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec.structs import asdict

from common.bus.protocol import Counters, Heartbeat, SourceState
from infer_node.bus.catch_up import CatchUp
from infer_node.histogram import AGE_BOUNDS, Histogram
from infer_node.notices import Outcome
from infer_node.stage.stage import Analysis
from infer_node.timings import Timings

State = SourceState | Literal["unassigned"]


@dataclass
class NodeStatus:
    """What every channel's status says of the whole node."""

    load: Mapping[str, Any] | None = None
    rejected_edit: str = ""
    host_warning: str = ""


@dataclass(eq=False)
class Channel:
    """All that the node knows of a channel.

    Attributes:
        configured: It is one of the site's cameras.
        removed, moved: An edit has taken it out of the site, or another host of the cluster has it.
        catch_up: Holds its results back at the start of its `term`.
        stays: Its status is repeated for good, although it has finished.
        outcome: One that came before its decoder's last messages had been read.
        watched: Someone wants its previews.
        joins: How many decoders it has had.
        repeats: How often its status has been repeated with no decoder.
        unanswered: The crops that got no answer. None until it has had a secondary model.
        lacks_views: Its decoder is too old to cut them, and the log has said so.
        cpu_seconds, main_thread_seconds, offered: At the last heartbeat. A decoder of an earlier release reports none.
        reported: The present decoder's counts.
        tally: The node's own counts, with those of earlier decoders.
    """

    name: str
    node: NodeStatus = field(default_factory=NodeStatus)
    connected: bool = False
    configured: bool = False
    removed: bool = False
    moved: bool = False
    term: int | None = None
    catch_up: CatchUp | None = None
    stays: bool = False
    outcome: Outcome | None = None
    watched: bool = False
    live: bool = True
    dozing: bool | None = None
    state: State = "unassigned"
    reason: str = ""
    decoder: str = ""
    model: str = ""
    memory: str = ""
    model_warning: str = ""
    decoder_warning: str = ""
    joins: int = 0
    repeats: int = 0
    analysed: int = 0
    reused: int = 0
    replaced: int = 0
    abandoned: int = 0
    unanswered: int | None = None
    lacks_views: bool = False
    ages: Histogram = field(default_factory=lambda: Histogram(AGE_BOUNDS))
    timings: Timings = field(default_factory=Timings)
    cpu_seconds: float | None = None
    main_thread_seconds: float = 0.0
    offered: int = 0
    reported: Counters = field(default_factory=Counters)
    tally: Counters = field(default_factory=Counters)

    def use(self, analysis: Analysis) -> None:
        self.model, self.memory = analysis.stage.network.name, analysis.stage.importer.memory.kind
        self.model_warning = "; ".join(stage.warning for stage in analysis.stages if stage.warning)
        if analysis.secondary:
            self.unanswered = self.unanswered or 0

    @property
    def warning(self) -> str:
        return "; ".join(filter(None, (self.model_warning, self.decoder_warning, self.node.host_warning)))

    @property
    def reports_cpu(self) -> bool:
        return self.cpu_seconds is not None

    def note_cpu(self, heartbeat: Heartbeat) -> float:
        """Returns the decoder's CPU time since its last heartbeat. Opening a camera is no part of its running cost."""
        spent = max(0.0, (heartbeat.cpu_seconds or 0.0) - (self.cpu_seconds or 0.0))
        offered = self.analysed + self.replaced + self.tally.dropped + heartbeat.counters.dropped
        if self.state == "online" and self.reports_cpu:
            self.timings.decode.add(spent, max(0, offered - self.offered))
        self.cpu_seconds, self.main_thread_seconds = heartbeat.cpu_seconds, heartbeat.main_thread_seconds
        self.offered = offered
        return spent if self.state == "online" or not self.live else 0.0

    def drops(self) -> dict[str, int]:
        no_slot = self.tally.dropped + self.reported.dropped
        return {"no_slot": no_slot, "replaced": self.replaced, "decoder_left": self.abandoned}

    def totals(self) -> dict[str, int]:
        return self.of_decoders() | {"analysed": self.analysed, "dropped": sum(self.drops().values())}

    def of_decoders(self) -> dict[str, int]:
        return {name: count + getattr(self.reported, name) for name, count in asdict(self.tally).items()}
