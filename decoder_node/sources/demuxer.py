"""The one call that opens FFmpeg's demuxer, with the options that all sources share."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, cast

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext

from common.geometry import MAX_SIDE
from decoder_node.settings import DecoderSettings
from decoder_node.sources.appended import Watched
from decoder_node.sources.byte_stream import ByteStream
from decoder_node.sources.source import Source
from decoder_node.sources.transport_stream import HEAD_BYTES, Parts, header_length

MAX_PIXELS = {"max_pixels": str((MAX_SIDE + 64) ** 2)}  # FFmpeg refuses a larger frame before allocating it
HLS_TIMEOUTS = 4  # times --source-timeout, because a segment is sent only once it is complete
_CAMERA = {"analyzeduration": "2000000", "fpsprobesize": "0", "live_start_index": "-2"}
_UNVERIFIED = {"tls_verify": "0"}  # FFmpeg 8's default, but not 9's
_FOLLOW_PID = {"merge_pmt_versions": "1", "seg_format_options": "merge_pmt_versions=1"}  # in live MPEG-TS, and in HLS
# PyAV 18 refuses a file with a title that is not UTF-8, unless told not to. 19 has no such option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@dataclass
class Demuxer:
    """`stack` closes what it opens. The user's `--ffmpeg-option`s beat ours.

    An MPEG-TS recording has `parts`. Each is opened in turn, by giving that to `open`.
    A recording is `watched` unless FFmpeg reads it by its name.
    """

    source: Source
    settings: DecoderSettings
    stack: ExitStack
    parts: Parts | None = None
    watched: Watched | None = None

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
            file = self.watched = Watched(file)
        shared = MAX_PIXELS | _UNVERIFIED | _FOLLOW_PID | (_CAMERA if self.source.camera else {})
        merged = {**shared, **options, **self.settings.ffmpeg_options}
        merged.pop("f", None)
        container: InputContainer = av.open(
            file, "r", form or self.forced, merged, timeout=timeout, io_open=io_open, **_ANY_METADATA
        )
        return self.stack.enter_context(container)


def new_codec(like: VideoCodecContext) -> VideoCodecContext:
    """Another decoder for the same stream. It has one thread, so it holds no frame back on that account."""
    codec = cast(VideoCodecContext, av.CodecContext.create(like.name, "r"))
    codec.extradata, codec.options, codec.thread_count = like.extradata, dict(MAX_PIXELS), 1
    return codec
