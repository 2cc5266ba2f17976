"""What `framebus run` tells a decoder to play: a source from the command line, or a camera that the node has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source

PRELOAD = "--preload"  # tells the fork server that it will fork many


@dataclass(frozen=True)
class OwnSource:
    source: Source
    settings: DecoderSettings


@dataclass(frozen=True)
class SiteCamera:
    """`given` holds the decoder's options that flags and the environment have set.

    `recording` says that the camera's address has turned out to hold one.
    """

    revision: str
    given: Mapping[str, Any] = field(repr=False)
    recording: bool = False
