"""What the launcher tells a decoder to play: a source from the command line, or a camera that the node has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from common.options import option_names
from common.text import read_secret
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


@dataclass(frozen=True)
class Standby:
    """Whichever camera has no decoder. The spares of one parent take turns to ask, by a lock on the fd `turns`."""

    given: Mapping[str, Any] = field(repr=False)
    turns: int | None = None


def for_decoders(given: Mapping[str, Any]) -> dict[str, Any]:
    """The decoder's share of what flags and the environment have set. A password file may be a pipe, so it is read."""
    share = {name: given[name] for name in option_names(DecoderSettings) if name in given}
    if secret_file := share.pop("password_file", None):
        share["password"] = read_secret(secret_file, None)
    return share
