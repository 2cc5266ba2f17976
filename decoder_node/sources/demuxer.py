"""The one call that opens FFmpeg's demuxer, with the options that all sources share."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer

from decoder_node.settings import DecoderSettings
from decoder_node.sources.byte_stream import ByteStream
from decoder_node.sources.joined.appended import ScannedFile
from decoder_node.sources.joined.transport_stream import HEAD_BYTES, Parts, header_length
from decoder_node.sources.packets.extra_codec import MAX_PIXELS
from decoder_node.sources.source import Source

HLS_TIMEOUTS = 4  # times --source-timeout, because a segment is sent only once it is complete
NO_PROBING = {"probesize": "32"}  # for a known live format, whose next picture may be minutes away
_CAMERA = {"analyzeduration": "2000000", "fpsprobesize": "0", "live_start_index": "-2"}
_UNVERIFIED = {"tls_verify": "0"}  # FFmpeg 8's default, but not 9's
_FOLLOW_PID = {"merge_pmt_versions": "1", "seg_format_options": "merge_pmt_versions=1"}  # in live MPEG-TS, and in HLS
# PyAV 18 refuses a file with a title that is not UTF-8, unless told not to. 19 has no such option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@dataclass
class Demuxer:
    """Opens one source's containers, which `stack` closes. The user's `--ffmpeg-option`s override ours.

    An MPEG-TS recording has `parts`. Pass that to `open` again for each part.
    FFmpeg reads a recording through `scanned`, unless it opens the file by name.
    """

    source: Source
    settings: DecoderSettings
    stack: ExitStack
    parts: Parts | None = None
    scanned: ScannedFile | None = None

    @property
    def forced(self) -> str | None:
        """The format that the user has named."""
        return self.settings.ffmpeg_options.get("f")

    def splits(self, stream: ByteStream) -> bool:
        eligible = not self.source.camera and self.forced in (None, "mpegts")
        return eligible and header_length(stream.peek(HEAD_BYTES)) is not None

    def open(
        self,
        file: Any,
        options: Mapping[str, str],
        timeout: float | None = None,
        form: str | None = None,
        io_open: Callable[..., Any] | None = None,
    ) -> InputContainer:
        if isinstance(file, ByteStream) and self.splits(file):
            header = file.read(header_length(file.peek(HEAD_BYTES)) or 0)
            file = self.parts = Parts(file.read, len(header))
        form = "mpegts" if file is self.parts else form
        if not (self.source.camera or isinstance(file, str)):
            file = self.scanned = ScannedFile(file)
        shared = MAX_PIXELS | _UNVERIFIED | _FOLLOW_PID | (_CAMERA if self.source.camera else {})
        merged = {**shared, **options, **self.settings.ffmpeg_options}
        merged.pop("f", None)
        container: InputContainer = av.open(
            file, "r", form or self.forced, merged, timeout=timeout, io_open=io_open, **_ANY_METADATA
        )
        return self.stack.enter_context(container)
