"""oneVPL's decoder: takes access units, and yields surfaces in display order."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from decoder_node.backends.vpl.abi import MFX, Status, ffi
from decoder_node.backends.vpl.reordering import ReorderBuffer
from decoder_node.backends.vpl.session import Session, VplError, VplSurface, check

_MAX_IDLE_CALLS = 100
_BAD_DATA = {Status.ERR_UNDEFINED_BEHAVIOR, Status.ERR_NOT_ENOUGH_BUFFER}


class Decoder:
    """With a `reorder_depth`, oneVPL gives each frame as soon as it is decoded, and they are sorted here.

    `on_stop` must release every reference to its surfaces.
    """

    def __init__(
        self,
        session: Session,
        codec: MFX,
        on_damage: Callable[[], None],
        on_stop: Callable[[], None],
        reorder_depth: int | None = None,
    ) -> None:
        self._session, self._codec, self._on_damage, self._on_stop = session, codec, on_damage, on_stop
        self._reordering = None if reorder_depth is None else ReorderBuffer(reorder_depth, self._drop)
        self._open = self._interlaced = False

    def surfaces(self, units: Iterable[tuple[bytes, int]]) -> Generator[VplSurface, None, None]:
        """Decodes (access unit, 90 kHz timestamp) pairs. Each surface is valid until the next is requested.

        Each call starts afresh.
        """
        self._stop()
        try:
            for surface in self._feed(units):
                with surface:
                    surface.synchronize()
                    if surface.damaged:
                        self._on_damage()
                    yield surface
        finally:
            for surface in self._reordering.flush() if self._reordering else ():
                surface.close()

    def _feed(self, units: Iterable[tuple[bytes, int]]) -> Iterator[VplSurface]:
        left_over = b""
        for unit, timestamp in units:
            if self._reordering:
                self._reordering.note_unit(unit, timestamp)
            data = ffi.from_buffer("uint8_t[]", bytearray(left_over + unit))
            stream = ffi.new("mfxBitstream *", {"Data": data, "DataLength": len(data), "MaxLength": len(data)})
            stream.TimeStamp, stream.DataFlag = timestamp, MFX.BITSTREAM_COMPLETE_FRAME
            if self._open or self._start(stream):
                yield from self._decode(stream)
            left_over = ffi.buffer(data + stream.DataOffset, min(stream.DataLength, len(unit)))[:]
        if self._open:
            yield from self._drain()

    def _drain(self) -> Iterator[VplSurface]:
        yield from self._decode(ffi.NULL)
        if self._reordering:
            yield from self._reordering.flush()

    def _drop(self, surface: VplSurface) -> None:
        surface.close()
        self._on_damage()

    def _start(self, stream: Any) -> bool:
        """Initialises the decoder from the unit's sequence header. Returns False if it has none."""
        parameters = ffi.new("mfxVideoParam *", {"AsyncDepth": 1, "IOPattern": MFX.IOPATTERN_OUT_VIDEO_MEMORY})
        parameters.mfx.CodecId = self._codec
        status = self._session.call("DECODE_DecodeHeader", stream, parameters)
        if status == Status.ERR_MORE_DATA:
            stream.DataLength = 0
            return False
        check(status, "DECODE_DecodeHeader")
        parameters.mfx.DecodedOrder = self._reordering is not None
        self._note_structure(parameters.mfx.FrameInfo)
        self._session.require("DECODE_Init", parameters)
        self._open = True
        return True

    def _stop(self) -> None:
        if self._open:
            self._on_stop()
            self._session.require("DECODE_Close")
        self._open = False

    def _note_structure(self, info: Any) -> None:
        self._interlaced |= self._codec == MFX.CODEC_AVC and not info.PicStruct & MFX.PICSTRUCT_PROGRESSIVE

    def _decode(self, stream: Any) -> Iterator[VplSurface]:
        """Decode until more data is needed. A null stream drains the frames that are held back."""
        idle_calls = 0
        while idle_calls < _MAX_IDLE_CALLS:
            out, sync = ffi.new("mfxFrameSurface1 **"), ffi.new("void **")
            if stream and self._interlaced:  # the flag promises both fields, and a packet may hold only one
                stream.DataFlag = 0
            status = self._session.call("DECODE_DecodeFrameAsync", stream, ffi.NULL, out, sync)
            idle_calls = 0 if sync[0] else idle_calls + 1
            if sync[0]:
                surface = VplSurface(out[0], self._session.display)
                self._note_structure(surface.info)
                yield from self._reordering.push(surface.timestamp, surface) if self._reordering else [surface]
            elif status == Status.ERR_MORE_DATA:
                return
            elif status == Status.ERR_INCOMPATIBLE_VIDEO_PARAM and stream:  # frames too large for the pool
                yield from self._drain()
                self._stop()
                if not self._start(stream):
                    return
            elif status in _BAD_DATA and stream:
                self._on_damage()
                stream.DataLength = 0
                return
            elif status != Status.ERR_MORE_SURFACE:
                # WRN_VIDEO_PARAM_CHANGED needs no action: each surface carries its own size and format.
                # ERR_REALLOC_SURFACE comes only if the application opts in, which this one does not.
                check(status, "DECODE_DecodeFrameAsync")
        raise VplError("the decoder takes no more data and gives no frame")
