"""What `-i` names."""

import os
import re
from dataclasses import dataclass, field

from common.errors import FramebusError
from common.log import printable

_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


class SourceError(FramebusError):
    """The source failed. A camera is tried again; a file is not."""


@dataclass(frozen=True)
class Source:
    """`location` is for FFmpeg alone, since it may hold a password. Everyone else gets `name`."""

    location: str = field(repr=False)
    name: str
    camera: bool

    @classmethod
    def parse(cls, text: str) -> "Source":
        if address := _ADDRESS.match(text):
            return cls(text, f"the {address[1]} source", camera=True)
        if not os.path.exists(text):
            raise SourceError(f"{text}: no such file")
        return cls(os.path.abspath(text), printable(text), camera=False)


def split_inputs(value: str) -> list[str]:
    """Split at commas, except those in an existing path or inside an address."""
    if os.path.exists(value):
        return [value]
    sources: list[str] = []
    for piece in filter(None, value.split(",")):
        if sources and _ADDRESS.match(sources[-1]) and not (_ADDRESS.match(piece) or os.path.exists(piece)):
            sources[-1] += f",{piece}"
        else:
            sources.append(piece)
    return sources
