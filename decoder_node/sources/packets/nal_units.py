"""Reads the first bytes of H.264's and HEVC's NAL units, for what FFmpeg's packet flags do not tell."""

from collections.abc import Iterator
from itertools import takewhile

from av.video.codeccontext import VideoCodecContext

_START_CODE = b"\0\0\1"
_HEAD_BYTES = 10
_H264_IDR, _H264_I_SLICES = 5, {2, 4, 7, 9}
_ILLEGAL_HEADER = -1, -1, -1, 0
_FRAME_NUM_BITS = list(range(4, 17))


class NalUnits:
    """Answers questions about the packets of one stream, with start codes or with lengths."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        self._hevc = codec == "hevc"
        slices = (*range(10), *range(16, 22)) if self._hevc else (1, _H264_IDR)
        self._slice_headers = {byte for byte in range(256) if self._type(byte) in slices}
        lengths = extradata[21 if self._hevc else 4 :] if extradata.startswith(b"\1") else b""
        self._length_bytes = (lengths[0] & 3) + 1 if lengths else 0

    @classmethod
    def of(cls, codec: VideoCodecContext) -> "NalUnits | None":
        name = codec.codec.canonical_name
        return cls(name, codec.extradata or b"") if name in ("h264", "hevc") else None

    def first_slice(self, packet: bytes) -> bytes:
        """The start of the first slice, or nothing."""
        for start in self._starts(packet):
            if packet[start] in self._slice_headers:
                return packet[start : start + _HEAD_BYTES].ljust(_HEAD_BYTES, b"\0")
        return b""

    def is_intra(self, packet: bytes) -> bool:
        """Whether it can be decoded alone. FFmpeg also flags the start of an intra refresh as a key frame."""
        if not (head := self.first_slice(packet)):
            return False
        return self._type(head[0]) >= 16 if self._hevc else _slice_header(head)[1] in _H264_I_SLICES

    def is_idr(self, packet: bytes) -> bool:
        """Whether it is a key frame, and no frame after it refers to one before it."""
        head = self.first_slice(packet)
        return bool(head) and self._type(head[0]) in ((19, 20) if self._hevc else (_H264_IDR,))

    def is_shown_first(self, packet: bytes) -> bool:
        """Whether it is a key frame that has no leading frames."""
        head = self.first_slice(packet)
        return bool(head) and self._type(head[0]) == (20 if self._hevc else _H264_IDR)

    def is_well_formed(self, head: bytes) -> bool:
        """Whether a `first_slice` has a legal header, and is the start of a picture."""
        if not head or head[0] & 0x80:
            return False
        if self._hevc:
            return head[0] & 1 == 0 and 0 < head[1] < 8 and head[2] >= 0x80
        first_macroblock, slice_type, parameter_set, _ = _slice_header(head)
        return first_macroblock == 0 and slice_type < 10 and parameter_set < 256

    def has_headers(self, packet: bytes) -> bool:
        """Whether it has a sequence parameter set or an SEI message, as the start of an intra refresh does."""
        return any(self._type(packet[at]) in ((33, 39) if self._hevc else (7, 6)) for at in self._starts(packet))

    def parameter_sets(self, packet: bytes) -> list[bytes]:
        """The parameter sets that come before the packet's first slice."""
        sets = []
        for start in takewhile(lambda at: packet[at] not in self._slice_headers, self._starts(packet)):
            if self._type(packet[start]) in ((32, 33, 34) if self._hevc else (7, 8)):
                if self._length_bytes:
                    end = start + int.from_bytes(packet[start - self._length_bytes : start])
                else:
                    end = packet.find(_START_CODE, start) % (len(packet) + 1)
                sets.append(packet[start:end].rstrip(b"\0"))
        return sets

    def has_sequence_header(self, packet: bytes) -> bool:
        return any(self._type(unit[0]) == (33 if self._hevc else 7) for unit in self.parameter_sets(packet) if unit)

    def recovery_point(self) -> bytes:
        """An SEI message that makes FFmpeg decode what follows, although its references are missing."""
        unit = b"\x4e\x01\x06\x02\x04\x04\x80" if self._hevc else b"\x06\x06\x01\x84\x80"
        return (len(unit).to_bytes(self._length_bytes) if self._length_bytes else b"\0" + _START_CODE) + unit

    def _type(self, first_byte: int) -> int:
        return first_byte >> 1 & 63 if self._hevc else first_byte & 31

    def _starts(self, packet: bytes) -> Iterator[int]:
        at = 0
        if self._length_bytes:
            while (start := at + self._length_bytes) < len(packet):
                yield start
                at = start + int.from_bytes(packet[at:start])
        else:
            while (at := packet.find(_START_CODE, at, -1)) >= 0:
                yield (at := at + len(_START_CODE))


class FrameNumbers:
    """Follows `frame_num` in progressive H.264. It goes up by one after each reference frame, unless one is missing."""

    def __init__(self) -> None:
        self._lengths = _FRAME_NUM_BITS  # those that have fitted so far, which saves parsing the SPS
        self._before: tuple[int, bool] | None = None

    def skips(self, first_slice: bytes) -> bool:
        if not first_slice:
            return False
        field = _slice_header(first_slice)[3]
        before, self._before = self._before, (field, bool(first_slice[0] & 0x60))
        if before is None or first_slice[0] & 31 == _H264_IDR:
            self._lengths = _FRAME_NUM_BITS
            return False
        last, step = before
        fitting = [n for n in self._lengths if ((field >> 16 - n) - (last >> 16 - n)) % 2**n == step]
        self._lengths = fitting or _FRAME_NUM_BITS
        return not fitting


def _slice_header(head: bytes) -> tuple[int, int, int, int]:
    """H.264's first_mb_in_slice, slice_type and pic_parameter_set_id, and the 16 bits that start with frame_num."""
    left = 8 * _HEAD_BYTES - 8
    bits, numbers = int.from_bytes(head[1:]), [0, 0, 0]
    for index in range(3):  # Exp-Golomb codes: some zeros, and then a number that has one bit more
        left = 2 * bits.bit_length() - left - 1
        if left < 16:
            return _ILLEGAL_HEADER
        numbers[index], bits = (bits >> left) - 1, bits & (1 << left) - 1
    return numbers[0], numbers[1], numbers[2], bits >> left - 16
