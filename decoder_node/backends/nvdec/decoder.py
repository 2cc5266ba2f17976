"""NVDEC's parser and decoder: takes access units, and gives scaled frames in display order."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from av import VideoFrame

from common.geometry import Rect
from decoder_node.backends.nvdec.abi import NV, SURFACE_FORMATS, ffi
from decoder_node.backends.nvdec.context import Context
from decoder_node.errors import DeviceLost

CODECS = {
    "h264": NV.cudaVideoCodec_H264,
    "hevc": NV.cudaVideoCodec_HEVC,
    "av1": NV.cudaVideoCodec_AV1,
    "vp9": NV.cudaVideoCodec_VP9,
    "mpeg4": NV.cudaVideoCodec_MPEG4,
    "mpeg2video": NV.cudaVideoCodec_MPEG2,
}
_DISPLAY_DELAY = 4  # lets the card decode ahead
_DECODE_EVERY_PICTURE = 100  # otherwise one with missing data is not decoded, and an old one is shown for it
_DAMAGED = NV.cuvidDecodeStatus_Error, NV.cuvidDecodeStatus_Error_Concealed
_FORMATS: dict[int, tuple[str, str]] = {  # for 8 bits, and for more
    NV.cudaVideoChromaFormat_422: ("nv16", "p216le"),
    NV.cudaVideoChromaFormat_444: ("yuv444p", "yuv444p16le"),
}


class Scaling(NamedTuple):
    """Which part of a stored frame is scaled, and to what size."""

    part: Rect
    width: int
    height: int


class Decoded(NamedTuple):
    """The size is that of the stored frame."""

    scaled: VideoFrame
    width: int
    height: int
    damaged: bool


class Decoder:
    """`scaling` is asked with the stored size, whenever the stream's format changes.

    A stream that is `in_order` has no B-frames, so each frame is given at once.
    """

    def __init__(self, context: Context, codec: str, in_order: bool, scaling: Callable[[int, int], Scaling]) -> None:
        self._context, self._ask, self._codec = context, scaling, codec
        self._flags = NV.CUVID_PKT_ENDOFPICTURE if in_order else 0
        self._decoder, self._parser = ffi.new("void **"), ffi.new("void **")
        self._size, self._scaling, self._format, self._progressive = (0, 0), Scaling(Rect(0, 0, 0, 0), 0, 0), "", True
        self._ready: list[Decoded] = []
        self._errors: list[BaseException] = []
        self._callbacks = {
            "pfnSequenceCallback": self._callback("CUVIDEOFORMAT", self._on_sequence),
            "pfnDecodePicture": self._callback("void", self._on_picture),
            "pfnDisplayPicture": self._callback("CUVIDPARSERDISPINFO", self._on_display),
        }
        parameters = ffi.new("CUVIDPARSERPARAMS *", {"CodecType": CODECS[codec], **self._callbacks})
        parameters.ulMaxNumDecodeSurfaces, parameters.ulErrorThreshold = 1, _DECODE_EVERY_PICTURE
        parameters.ulMaxDisplayDelay = self._delay = 0 if in_order else _DISPLAY_DELAY
        self._create("cuvidCreateVideoParser", self._parser, parameters, codec)

    @property
    def outdated(self) -> bool:
        """Whether another scaling is wanted by now, which takes a new decoder."""
        return bool(self._decoder[0]) and self._scaling != self._ask(*self._size)

    def decode(self, unit: bytes, pts: int | None) -> list[Decoded]:
        flags = self._flags | (0 if pts is None else NV.CUVID_PKT_TIMESTAMP)
        return self._parse(flags, len(unit), ffi.from_buffer("uint8_t[]", unit), pts or 0)

    def drain(self) -> list[Decoded]:
        return self._parse(NV.CUVID_PKT_ENDOFSTREAM)

    def close(self) -> None:
        self._destroy("cuvidDestroyVideoParser", self._parser)
        self._destroy("cuvidDestroyDecoder", self._decoder)

    def _parse(self, *packet: object) -> list[Decoded]:
        try:
            self._context.require("cuvidParseVideoData", self._parser[0], ffi.new("CUVIDSOURCEDATAPACKET *", packet))
        finally:
            if self._errors:
                raise self._errors[0]
        ready, self._ready = self._ready, []
        return ready

    def _callback(self, argument: str, method: Callable[[Any], int]) -> Any:
        """An exception cannot pass through the driver, so it is kept for `_parse`."""
        return ffi.callback(
            f"int(void *, {argument} *)",
            lambda _, value: method(value),
            onerror=lambda kind, error, trace: self._errors.append(error),
        )

    def _on_sequence(self, stream: Any) -> int:
        """Returns how many surfaces the parser may use. It has shown every frame of the sequence before."""
        shown, surfaces = stream.display_area, stream.min_num_decode_surfaces + self._delay + 1
        self._size = shown.right - shown.left, shown.bottom - shown.top
        part, width, height = self._scaling = self._ask(*self._size)
        self._format = _FORMATS.get(stream.chroma_format, ("nv12", "p016le"))[stream.bit_depth_luma_minus8 > 0]
        self._progressive = stream.progressive_sequence
        left, top = shown.left + part.x, shown.top + part.y
        wanted = {
            "CodecType": stream.codec,
            "ChromaFormat": stream.chroma_format,
            "bitDepthMinus8": stream.bit_depth_luma_minus8,
            "ulWidth": stream.coded_width,
            "ulHeight": stream.coded_height,
            "ulNumDecodeSurfaces": surfaces,
            "ulCreationFlags": NV.cudaVideoCreate_PreferCUVID,
            "display_area": (left, top, left + part.width, top + part.height),
            "OutputFormat": SURFACE_FORMATS.index(self._format),
            "ulTargetWidth": width,
            "ulTargetHeight": height,
            "ulNumOutputSurfaces": 1,
        }
        self._destroy("cuvidDestroyDecoder", self._decoder)
        what = f"{self._codec} of {self._size[0]}×{self._size[1]} in {self._format}"
        self._create("cuvidCreateDecoder", self._decoder, ffi.new("CUVIDDECODECREATEINFO *", wanted), what)
        return int(surfaces)

    def _on_picture(self, picture: Any) -> int:
        self._context.require("cuvidDecodePicture", self._decoder[0], picture)
        return 1

    def _on_display(self, picture: Any) -> int:
        context, decoder, index = self._context, self._decoder[0], picture.picture_index
        fields = {"progressive_frame": self._progressive, "top_field_first": picture.top_field_first}
        address, pitch, status = ffi.new("uint64_t *"), ffi.new("unsigned *"), ffi.new("CUVIDGETDECODESTATUS *")
        with ExitStack() as stack:
            context.require(
                "cuvidMapVideoFrame64", decoder, index, address, pitch, ffi.new("CUVIDPROCPARAMS *", fields)
            )
            stack.callback(context.call, "cuvidUnmapVideoFrame64", decoder, address[0])
            context.call("cuvidGetDecodeStatus", decoder, index, status)  # it fails for a codec that cannot tell
            frame = self._download(address[0], pitch[0])
        frame.pts = picture.timestamp
        self._ready.append(Decoded(frame, *self._size, status.decodeStatus in _DAMAGED))
        return 1

    def _download(self, address: int, pitch: int) -> VideoFrame:
        frame = VideoFrame(self._scaling.width, self._scaling.height, self._format)
        for plane in frame.planes:
            copy = {
                "srcMemoryType": NV.CU_MEMORYTYPE_DEVICE,
                "srcDevice": address,
                "srcPitch": pitch,
                "dstMemoryType": NV.CU_MEMORYTYPE_HOST,
                "dstHost": ffi.cast("void *", plane.buffer_ptr),
                "dstPitch": plane.line_size,
                "WidthInBytes": min(pitch, plane.line_size),
                "Height": plane.height,
            }
            self._context.require("cuMemcpy2D_v2", ffi.new("CUDA_MEMCPY2D *", copy))
            address += pitch * plane.height
        return frame

    def _create(self, function: str, handle: Any, parameters: Any, what: str) -> None:
        try:
            self._context.require(function, handle, parameters)
        except DeviceLost as error:
            raise DeviceLost(f"NVDEC could not start to decode {what} ({error})") from None

    def _destroy(self, function: str, handle: Any) -> None:
        if handle[0]:
            self._context.call(function, handle[0])
        handle[0] = ffi.NULL
