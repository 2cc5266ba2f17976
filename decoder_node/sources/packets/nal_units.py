"""Reads the first bytes of H.264's and HEVC's NAL units, for what FFmpeg's packet flags do not tell."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from av.video.codeccontext import VideoCodecContext

_START_CODE = b"\0\0\1"
_HEAD_BYTES = 10
_H264_I_SLICES = {2, 4, 7, 9}


class NalUnits:
    """Answers questions about the packets of one stream, with start codes or with lengths."""

    def __init__(self, codec: str, extradata: bytes) -> None:
        self._hevc = codec == "hevc"
        lengths = extradata[21 if self._hevc else 4 :] if extradata.startswith(b"\1") else b""
        self._length_bytes = (lengths[0] & 3) + 1 if lengths else 0

    @classmethod
    def of(cls, codec: VideoCodecContext) -> "NalUnits | None":
        name = codec.codec.canonical_name
        return cls(name, codec.extradata or b"") if name in ("h264", "hevc") else None

    def first_slice(self, packet: bytes) -> bytes:
        """The start of the first slice, or nothing."""
        return next((head for head in self._heads(packet) if self._is_slice(head)), b"")

    def is_intra(self, packet: bytes) -> bool:
        """Whether it can be decoded alone. FFmpeg also flags the start of an intra refresh as a key frame."""
        if not (head := self.first_slice(packet)):
            return False
        return self._type(head) >= 16 if self._hevc else _golomb(head[1:], 2)[0][1] in _H264_I_SLICES

    def is_idr(self, packet: bytes) -> bool:
        """Whether it is a key frame, and no frame after it refers to one before it."""
        head = self.first_slice(packet)
        return bool(head) and self._type(head) in ((19, 20) if self._hevc else (5,))

    def is_shown_first(self, packet: bytes) -> bool:
        """Whether it is a key frame that has no leading frames."""
        head = self.first_slice(packet)
        return bool(head) and self._type(head) == (20 if self._hevc else 5)

    def is_well_formed(self, head: bytes) -> bool:
        """Whether a `first_slice` has a legal header, and is the start of a picture."""
        if not head or head[0] & 0x80:
            return False
        if self._hevc:
            return head[0] & 1 == 0 and 0 < head[1] < 8 and head[2] >= 0x80
        (first_macroblock, slice_type, parameter_set), _ = _golomb(head[1:], 3)
        return first_macroblock == 0 and slice_type < 10 and parameter_set < 256

    def has_headers(self, packet: bytes) -> bool:
        """Whether it has a sequence parameter set or an SEI message, as the start of an intra refresh does."""
        return any(self._type(head) in ((33, 39) if self._hevc else (7, 6)) for head in self._heads(packet))

    def breaks_count(self, packets: Sequence[bytes]) -> bool:
        """Whether H.264's `frame_num` counts up through the packets, and jumps at the last. FFmpeg hides such a gap.

        The field has 4 to 16 bits, so each length is tried.
        """
        slices = [head for packet in packets if (head := self.first_slice(packet))]
        if self._hevc or len(slices) < 3:
            return False
        fields = [(int(_golomb(head[1:], 3)[1][:16].ljust(16, "0"), 2), head[0] & 0x60 > 0) for head in slices]
        steps = [
            [
                ((b >> 16 - bits) - (a >> 16 - bits)) % 2**bits == is_reference
                for (a, is_reference), (b, _) in pairwise(fields)
            ]
            for bits in range(4, 17)
        ]
        fitting = [last for *earlier, last in steps if all(earlier)]
        return bool(fitting) and not any(fitting)

    def recovery_point(self) -> bytes:
        """An SEI message that makes FFmpeg decode what follows, although its references are missing."""
        unit = b"\x4e\x01\x06\x02\x04\x04\x80" if self._hevc else b"\x06\x06\x01\x84\x80"
        return (len(unit).to_bytes(self._length_bytes) if self._length_bytes else b"\0" + _START_CODE) + unit

    def _type(self, head: bytes) -> int:
        return head[0] >> 1 & 63 if self._hevc else head[0] & 31

    def _is_slice(self, head: bytes) -> bool:
        kind = self._type(head)
        return kind < 10 or 16 <= kind < 22 if self._hevc else kind in (1, 5)

    def _heads(self, packet: bytes) -> Iterator[bytes]:
        """The start of each unit, up to the first slice."""
        for start in self._starts(packet):
            yield (head := packet[start : start + _HEAD_BYTES].ljust(_HEAD_BYTES, b"\0"))
            if self._is_slice(head):
                return

    def _starts(self, packet: bytes) -> Iterator[int]:
        at = 0
        if self._length_bytes:
            while (start := at + self._length_bytes) < len(packet):
                yield start
                at = start + int.from_bytes(packet[at:start])
        else:
            while (at := packet.find(_START_CODE, at)) >= 0:
                yield (at := at + len(_START_CODE))


def _golomb(data: bytes, count: int) -> tuple[list[int], str]:
    """The first Exp-Golomb numbers, and the bits after them. A number that is cut off comes out huge."""
    bits, numbers = f"{int.from_bytes(data):0{8 * len(data)}b}", []
    for _ in range(count):
        length = 2 * (len(bits) - len(bits.lstrip("0"))) + 1
        numbers.append(int(bits[:length], 2) - 1 if length <= len(bits) else 2**32)
        bits = bits[length:]
    return numbers, bits
