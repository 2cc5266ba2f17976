"""`framebus doctor`: checks devices, drivers and codecs. The `*_check` files are `framebus check`, for a site."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Finding:
    """The result of one check. The verdict `note` means that something optional is missing."""

    verdict: Verdict
    subject: str
    detail: str
    fix: str = ""
