"""Live H.264, HEVC or JPEGs with no container around them.

FFmpeg would know them only by a key frame, and would then study 50 frames. Either may take longer than any time-out.
"""

import re
import time
from collections.abc import Iterator

from av.container import InputContainer

from decoder_node.errors import SourceError
from decoder_node.sources.byte_stream import CHUNK_BYTES, ByteStream
from decoder_node.sources.demuxer import NO_PROBING, Demuxer

_HEAD_BYTES = 6
_STARTS = {  # a slice, a parameter set, an SEI message or a delimiter
    "h264": re.compile(rb"\0\0\0?\x01[\x01\x21\x41\x61\x25\x45\x65\x06\x27\x47\x67\x09]"),
    "hevc": re.compile(rb"\0\0\0?\x01[\x02\x26\x28\x2a\x40\x46\x4e]\x01"),
    "mjpeg": re.compile(rb"\xff\xd8\xff"),
}


def open_live(stream: ByteStream, options: dict[str, str], demuxer: Demuxer) -> InputContainer:
    """Opens raw H.264, HEVC or JPEGs without probing. FFmpeg detects any other format."""
    head = stream.peek(_HEAD_BYTES)
    form = demuxer.forced or next((form for form, start in _STARTS.items() if start.match(head)), None)
    return demuxer.open(
        stream, options | (NO_PROBING if form in _STARTS else {}), demuxer.settings.source_timeout, form
    )


def open_tcp(location: str, demuxer: Demuxer) -> InputContainer:
    """FFmpeg makes the connection, and its `data` format hands over the bytes as they come."""
    timeout = demuxer.settings.source_timeout
    connection = demuxer.open(location, NO_PROBING | {"raw_packet_size": str(CHUNK_BYTES)}, timeout, "data")
    deadline: float | None = time.monotonic() + timeout

    def chunks() -> Iterator[bytes]:
        for packet in connection.demux():
            if deadline and time.monotonic() > deadline:
                raise SourceError(f"{demuxer.source.name}: timed out after {timeout:g} s")
            yield bytes(packet)

    container, deadline = open_live(ByteStream(chunks()), {}, demuxer), None
    return container
