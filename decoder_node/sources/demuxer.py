"""The one call that opens FFmpeg's demuxer, with the options that all sources share."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer

from common.geometry import MAX_SIDE
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source

MAX_PIXELS = {"max_pixels": str((MAX_SIDE + 64) ** 2)}  # FFmpeg refuses a larger frame before allocating it
HLS_TIMEOUTS = 4  # times --source-timeout, because a segment is sent only once it is complete
_CAMERA = {"analyzeduration": "2000000", "fpsprobesize": "0", "live_start_index": "-2"}
_UNVERIFIED = {"tls_verify": "0"}  # FFmpeg 8's default, but not 9's
# PyAV 18 refuses a file with a title that is not UTF-8, unless told not to. 19 has no such option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@dataclass(frozen=True)
class Demuxer:
    """`stack` closes what it opens. The user's `--ffmpeg-option`s beat ours."""

    source: Source
    settings: DecoderSettings
    stack: ExitStack

    @property
    def forced(self) -> str | None:
        """The format that the user has named."""
        return self.settings.ffmpeg_options.get("f")

    def open(
        self,
        file: Any,
        options: Mapping[str, str],
        timeout: float | None = None,
        form: str | None = None,
        io_open: Callable[..., Any] | None = None,
    ) -> InputContainer:
        shared = MAX_PIXELS | _UNVERIFIED | (_CAMERA if self.source.camera else {})
        merged = {**shared, **options, **self.settings.ffmpeg_options}
        merged.pop("f", None)
        container: InputContainer = av.open(
            file, "r", form or self.forced, merged, timeout=timeout, io_open=io_open, **_ANY_METADATA
        )
        return self.stack.enter_context(container)
