"""What users can set on a decoder."""

from dataclasses import dataclass
from typing import Literal

from common.options import option


@dataclass(frozen=True, kw_only=True)
class DecoderSettings:
    decoder: Literal["auto", "vpl", "software"] = option("auto", "vpl is oneVPL, on an Intel GPU.")
    max_frames: int | None = option(None, "Frames to analyse from each source. Default: all.", "-fr", limits=(1, 2**53))
    fps: float | None = option(None, "Analyse at most this many frames a second.", limits=(0.001, 10_000))
    live: bool = option(False, "Play a file at its own pace, and drop frames as a camera would.")
    loop: bool = option(False, "Repeat a file for ever.")
