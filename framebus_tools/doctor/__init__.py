"""`framebus doctor`."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "note", "problem"]


@dataclass(frozen=True)
class Finding:
    """A note is something absent that framebus can do without."""

    verdict: Verdict
    subject: str
    detail: str
    fix: str = ""
