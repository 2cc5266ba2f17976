"""NVDEC's decoder for one format, and the frames in its surfaces. A frame is scaled only if it is downloaded."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from av import VideoFrame

from common.geometry import Rect
from decoder_node.backends.nvdec.abi import NV, SURFACE_FORMATS, ffi
from decoder_node.backends.nvdec.context import Context
from decoder_node.errors import DeviceLost

_DAMAGED = NV.cuvidDecodeStatus_Error, NV.cuvidDecodeStatus_Error_Concealed
_POLLS, _POLL_SECONDS = 100, 0.0005
_FORMATS: dict[int, tuple[str, str]] = {  # for 8 bits, and for more
    NV.cudaVideoChromaFormat_422: ("nv16", "p216le"),
    NV.cudaVideoChromaFormat_444: ("yuv444p", "yuv444p16le"),
}


class Scaling(NamedTuple):
    """Which part of a stored frame is scaled, and to what size."""

    part: Rect
    width: int
    height: int

    @classmethod
    def none(cls, width: int, height: int) -> "Scaling":
        return cls(Rect(0, 0, width, height), width, height)


class Format(NamedTuple):
    """The stream's parameters. A change of any needs a new decoder. `shown` is the visible part of the coded frame."""

    codec: int
    chroma: int
    extra_bits: int
    progressive: int
    coded_width: int
    coded_height: int
    shown: Rect
    surfaces: int

    @classmethod
    def of(cls, stream: Any, surfaces: int) -> "Format":
        """From the parser's CUVIDEOFORMAT."""
        area = stream.display_area
        shown = Rect(area.left, area.top, area.right - area.left, area.bottom - area.top)
        kind = stream.codec, stream.chroma_format, stream.bit_depth_luma_minus8, stream.progressive_sequence
        return cls(*kind, stream.coded_width, stream.coded_height, shown, surfaces)

    @property
    def size(self) -> tuple[int, int]:
        return self.shown.width, self.shown.height

    @property
    def pixels(self) -> str:
        return _FORMATS.get(self.chroma, ("nv12", "p016le"))[self.extra_bits > 0]


@dataclass(eq=False)
class Decoded:
    """A frame in the surface `index`, until that is reused. The size is that of the stored frame."""

    surfaces: "Surfaces"
    index: int
    top_field_first: int
    pts: int
    width: int
    height: int
    downloaded: VideoFrame | None = None
    status: int = NV.cuvidDecodeStatus_InProgress

    @property
    def is_whole(self) -> bool:
        return self.surfaces.scaling == Scaling.none(self.width, self.height)

    def is_damaged(self) -> bool:
        self.surfaces.wait_for(self)
        return self.status in _DAMAGED

    def scaled(self) -> VideoFrame:
        self.surfaces.download([self])
        assert self.downloaded
        return self.downloaded


class Surfaces:
    """Downloads up to `bunch` frames with one wait."""

    def __init__(self, context: Context, form: Format, scaling: Scaling, bunch: int) -> None:
        self._context, self.format, self.scaling, self._bunch = context, form, scaling, bunch
        self._shown: dict[int, list[Decoded]] = {}  # VP9 and AV1 may show a surface twice
        self._polls = _POLLS
        part, width, height = scaling
        left, top = form.shown.x + part.x, form.shown.y + part.y
        wanted = {
            "CodecType": form.codec,
            "ChromaFormat": form.chroma,
            "bitDepthMinus8": form.extra_bits,
            "ulWidth": form.coded_width,
            "ulHeight": form.coded_height,
            "ulNumDecodeSurfaces": form.surfaces,
            "ulCreationFlags": NV.cudaVideoCreate_PreferCUVID,
            "display_area": (left, top, left + part.width, top + part.height),
            "OutputFormat": SURFACE_FORMATS.index(form.pixels),
            "ulTargetWidth": width,
            "ulTargetHeight": height,
            "ulNumOutputSurfaces": bunch,
        }
        size = bunch * sum(plane.buffer_size for plane in self._new_frame().planes)
        with ExitStack() as stack:
            self._stream = context.create(stack, "cuStreamCreate", "cuStreamDestroy_v2", NV.CU_STREAM_NON_BLOCKING)
            self._pinned = ffi.cast("char *", context.create(stack, "cuMemAllocHost_v2", "cuMemFreeHost", size))
            self._decoder = context.create(
                stack, "cuvidCreateDecoder", "cuvidDestroyDecoder", ffi.new("CUVIDDECODECREATEINFO *", wanted)
            )
            stack.callback(self._shown.clear)
            self.close = stack.pop_all().close

    def decode(self, picture: Any) -> None:
        self._shown.pop(picture.CurrPicIdx, None)
        self._context.require("cuvidDecodePicture", self._decoder, picture)

    def show(self, picture: Any) -> Decoded:
        frame = Decoded(self, picture.picture_index, picture.top_field_first, picture.timestamp, *self.format.size)
        self._shown.setdefault(frame.index, []).append(frame)
        return frame

    def wait_for(self, frame: Decoded) -> None:
        """Waits until the frame's status is known. It polls, because the only call that blocks also scales it."""
        for _ in range(self._polls):
            if frame.downloaded or self._read_status(frame) != NV.cuvidDecodeStatus_InProgress:
                return
            time.sleep(_POLL_SECONDS)
        self._polls = 0  # a driver may tell only after scaling, and then every frame would wait in vain
        self.download([frame])

    def download(self, frames: Sequence[Decoded]) -> None:
        """Downloads in bunches: each wait takes the GPU away from inference, which costs more than scaling."""
        missing = [frame for frame in frames if frame.downloaded is None]
        for start in range(0, len(missing), self._bunch):
            self._download_bunch(missing[start : start + self._bunch])

    def _download_bunch(self, frames: list[Decoded]) -> None:
        copies, pinned = [], self._pinned
        pictures = [self._new_frame() for _ in frames]
        with ExitStack() as stack:
            mapped = [self._map(frame, stack) for frame in frames]
            for picture, (address, pitch) in zip(pictures, mapped, strict=True):
                for plane in picture.planes:
                    self._start_copy(address, pitch, pinned, plane.line_size, plane.height)
                    copies.append((plane, ffi.buffer(pinned, plane.buffer_size)))
                    address, pinned = address + pitch * plane.height, pinned + plane.buffer_size
            self._context.require("cuStreamSynchronize", self._stream)
        for plane, pixels in copies:
            plane.update(pixels)
        for frame, picture in zip(frames, pictures, strict=True):
            frame.downloaded = picture
            self._read_status(frame)

    def _map(self, frame: Decoded, stack: ExitStack) -> tuple[int, int]:
        """Starts the scaling. Returns the address and the pitch of its result."""
        self._require_held(frame)
        fields = {"progressive_frame": self.format.progressive, "top_field_first": frame.top_field_first}
        parameters = ffi.new("CUVIDPROCPARAMS *", fields | {"output_stream": self._stream})
        address, pitch = ffi.new("uint64_t *"), ffi.new("unsigned *")
        self._context.require("cuvidMapVideoFrame64", self._decoder, frame.index, address, pitch, parameters)
        stack.callback(self._context.call, "cuvidUnmapVideoFrame64", self._decoder, address[0])
        return address[0], pitch[0]

    def _start_copy(self, address: int, pitch: int, target: Any, target_pitch: int, rows: int) -> None:
        copy = {
            "srcMemoryType": NV.CU_MEMORYTYPE_DEVICE,
            "srcDevice": address,
            "srcPitch": pitch,
            "dstMemoryType": NV.CU_MEMORYTYPE_HOST,
            "dstHost": target,
            "dstPitch": target_pitch,
            "WidthInBytes": min(pitch, target_pitch),
            "Height": rows,
        }
        self._context.require("cuMemcpy2DAsync_v2", ffi.new("CUDA_MEMCPY2D *", copy), self._stream)

    def _read_status(self, frame: Decoded) -> int:
        """The call's own result is ignored, because it fails for a codec that reports no status."""
        self._require_held(frame)
        status = ffi.new("CUVIDGETDECODESTATUS *")
        self._context.call("cuvidGetDecodeStatus", self._decoder, frame.index, status)
        frame.status = int(status.decodeStatus)
        return frame.status

    def _require_held(self, frame: Decoded) -> None:
        if frame not in self._shown.get(frame.index, ()):
            raise DeviceLost("NVDEC has reused the surface of a frame that was still needed")

    def _new_frame(self) -> VideoFrame:
        return VideoFrame(self.scaling.width, self.scaling.height, self.format.pixels)
