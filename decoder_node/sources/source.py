"""What `-i` names."""

import os
import stat
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote

from common.errors import UsageError
from common.sanitize import printable, redact
from decoder_node.errors import SourceError
from decoder_node.settings import DecoderSettings
from decoder_node.sources import address
from decoder_node.sources.file_types import classify
from decoder_node.sources.pipe import Pipe, is_descriptor


@dataclass(frozen=True)
class Source:
    """`locations` may hold a password, and are for FFmpeg alone. Everyone else gets `name`.

    A camera does not wait for us, and is reopened for ever. It may have several locations to try in turn.
    A folder is `surveyed` if someone else analyses its videos, and logs what is left out of it.
    """

    kind: Literal["video", "images", "address", "v4l2"]
    name: str
    locations: tuple[str, ...] = field(repr=False)
    camera: bool = False
    pipe: Pipe | None = None
    surveyed: bool = False

    @classmethod
    def parse(cls, text: str, user: str | None = None, password: str | None = None) -> "Source":
        if text.startswith("file://"):
            text = unquote(text.removeprefix("file://"), errors="surrogateescape")
        if not os.path.exists(text) and (match := address.ADDRESS.match(text.strip())):
            return cls("address", *address.resolve(match, user, password), camera=True)
        name, location = printable(text), (os.path.abspath(text),)
        if pipe := Pipe.named_by(text, "stdin" if text == "-" else name):
            return cls("video", pipe.name, ("/dev/stdin",) if text == "-" else location, pipe=pipe)
        try:
            mode = os.stat(text).st_mode
        except (OSError, ValueError) as error:
            if text.startswith(("/dev/video", "/dev/v4l/")):  # it may yet be plugged in
                return cls("v4l2", name, location, camera=True)
            raise _missing(text, error) from None
        if stat.S_ISCHR(mode):
            return cls("v4l2", name, location, camera=True)
        return cls("images" if stat.S_ISDIR(mode) or classify(text) == "image" else "video", name, location)

    @classmethod
    def given(cls, text: str, settings: DecoderSettings) -> "Source":
        """Parses a source from the command line, with the login in `settings`."""
        source = cls.parse(text, settings.user, settings.secret)
        if source.pipe and settings.loop:
            raise UsageError(f"{source.name} is a pipe, which is read once, so it cannot go with --loop")
        return source

    @classmethod
    def of_camera(cls, text: str, settings: DecoderSettings) -> "Source":
        """Parses a source from `site.yaml`. It cannot be stdin or an fd, which a site's decoders do not inherit."""
        if is_descriptor(text):
            raise UsageError(f"{text} can be given only with -i: for a camera, make a named pipe with mkfifo")
        return cls.given(text, settings)

    @property
    def may_be_recording(self) -> bool:
        """An HTTP address is taken for a camera until its answer shows that it holds a file."""
        return self.camera and self.name.startswith(("http://", "https://"))

    def as_recording(self) -> "Source":
        return replace(self, camera=False)


def split_inputs(value: str) -> list[str]:
    """Split at commas, except those in an existing path or inside an address."""
    if os.path.exists(value):
        return [value]
    sources: list[str] = []
    for piece in value.split(","):
        starts_anew = address.ADDRESS.match(piece.strip()) or os.path.exists(piece)
        if sources and address.ADDRESS.match(sources[-1].strip()) and not starts_anew:
            sources[-1] += f",{piece}"
        elif piece:
            sources.append(piece)
    return [text if os.path.exists(text) else text.strip().rstrip(",") for text in sources]


def _missing(text: str, error: Exception) -> Exception:
    if address.is_mistyped(text):  # it may hold a password
        return UsageError("a source is no file, and no address either: those start like rtsp://")
    cause = "no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", error)
    return SourceError(f"{printable(redact(text))}: {cause}")
