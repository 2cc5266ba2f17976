"""How `--decoder auto` shares channels between NVDEC and software. No sockets and no clock.

A channel's load is in CPUs: as many as software needs for it. Channels that join together have used nothing yet, and
the card does not say what it has left, so both are counted as 1080p.
"""

from collections.abc import Sequence
from typing import NamedTuple

_FILE, _CAMERA = 1.0, 0.25  # a file takes all of one CPU
_MEASURED_AFTER = 10.0  # seconds
_NODE_CPUS = 8  # for inference, whose threads spin while they wait for the card, the node's loop and the launcher
_CARD_SPARE = 4.0  # the load that NVDEC takes before it holds inference up


class Decoding(NamedTuple):
    """A channel whose decoder has used `cpu_seconds` in the `seconds` since it joined. None if its release is old."""

    live: bool
    in_software: bool
    seconds: float = 0.0
    cpu_seconds: float | None = None
    online: bool = True

    @property
    def load(self) -> float:
        if not self.online and self.seconds >= _MEASURED_AFTER:
            return 0.0
        if self.in_software and self.cpu_seconds is not None and self.seconds >= _MEASURED_AFTER:
            return self.cpu_seconds / self.seconds
        return _CAMERA if self.live else _FILE


def has_spare_cpu(live: bool, others: Sequence[Decoding], cpus: float) -> bool:
    """Whether a channel that joins the `others` should decode in software. `cpus` are those that other programs leave.

    NVDEC comes first, since it decodes one file several times as fast as a CPU. Once it has its fill, software takes
    up to half of the load, for as long as there are CPUs left.
    """
    on_card = sum(other.load for other in others if not other.in_software)
    on_cpu = sum(other.load for other in others if other.in_software) + Decoding(live, True).load
    return on_card >= _CARD_SPARE and on_cpu <= min(on_card, cpus - _NODE_CPUS)
