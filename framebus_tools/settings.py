"""What users can set on the commands themselves."""

from dataclasses import MISSING, dataclass
from typing import Literal

from common.options import option


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    input: tuple[str, ...] = option(MISSING, "A source. Repeat it, or separate several by commas.", "-i", metavar="SRC")
    format: Literal["text", "jsonl", "none"] = option("text", "What to print.")


@dataclass(frozen=True, kw_only=True)
class DecodeSettings:
    input: str = option(MISSING, "The source.", "-i", metavar="SRC")
    channel: str = option(MISSING, "Its name in topics: 1 to 64 of A-Z a-z 0-9 _ . -", metavar="NAME")
    bus: str | None = option(None, "The node's bus directory. Default: the same as the node's.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class TailSettings:
    channel: tuple[str, ...] = option((), "Only this channel. Repeatable.", metavar="NAME")
    format: Literal["jsonl", "text"] = option("jsonl", "What to print.")
