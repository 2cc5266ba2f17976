"""Gives packets the form that a GPU's parser takes: with start codes, and after the stream's parameter sets."""

from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.video.stream import VideoStream


class AnnexB:
    """Converts packets to Annex B. Only the first gets the parameter sets, so make a new one for each parser."""

    def __init__(self, stream: VideoStream) -> None:
        name, header = stream.codec_context.codec.canonical_name, stream.codec_context.extradata or b""
        self._filter: BitStreamFilterContext | None = None
        if name in ("h264", "hevc") and header.startswith(b"\x01"):
            with av.open("/dev/null", "w", name) as output:  # the filter itself adds them only before an IDR frame
                converted = output.add_stream_from_template(stream, opaque=True)
                self._filter = BitStreamFilterContext(f"{name}_mp4toannexb", stream, converted)
                header = converted.codec_context.extradata or b""
        self._header = header if header.startswith(b"\0\0") else b""  # perhaps the only ones, from the SDP

    def convert(self, packet: "av.Packet[Any]") -> bytes | None:
        """Returns None if the length fields of the packet's NAL units are damaged."""
        try:  # on a copy: the filter empties its input, which the software fallback may still need
            parts = self._filter.filter(av.Packet(bytes(packet))) if self._filter else [packet]
        except av.FFmpegError:
            return None
        header, self._header = self._header, b""
        return b"".join([header, *map(bytes, parts)])
