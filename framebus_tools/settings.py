"""What users can set on the commands themselves."""

from dataclasses import MISSING, dataclass
from typing import Literal

from common.options import option


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    input: tuple[str, ...] = option(
        (), "A file, folder, address or V4L2 device. Repeat it, or use commas.", "-i", metavar="SRC"
    )
    input_list: str | None = option(None, "A file that lists sources, one a line.", metavar="FILE")
    jobs: int | None = option(None, "Files decoded at once. Default: twice the cores, at least 8.", limits=(1, 256))
    format: Literal["text", "jsonl", "none"] | None = option(
        None, "What to print. Default: text; none with --output-dir."
    )
    output_dir: str | None = option(None, "Write a JSON Lines file for each input, and a manifest.", metavar="DIR")
    resume: bool = option(False, "Skip the inputs that --output-dir already has.")


@dataclass(frozen=True, kw_only=True)
class DecodeSettings:
    input: str = option(MISSING, "The source.", "-i", metavar="SRC")
    channel: str = option(MISSING, "Its name in topics: 1 to 64 of A-Z a-z 0-9 _ . -", metavar="NAME")
    bus: str | None = option(None, "The node's bus directory. Default: the same as the node's.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class TailSettings:
    channel: tuple[str, ...] = option((), "Only this channel. Repeatable.", metavar="NAME")
    format: Literal["jsonl", "text"] = option("jsonl", "What to print.")
