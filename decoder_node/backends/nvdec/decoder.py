"""NVDEC's parser: takes access units, and gives frames in display order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from decoder_node.backends.nvdec.abi import NV, ffi
from decoder_node.backends.nvdec.context import Context
from decoder_node.backends.nvdec.surfaces import Decoded, Format, Scaling, Surfaces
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
_MAX_SURFACES = 32
_DECODE_EVERY_PICTURE = 100  # otherwise one with missing data is not decoded, and an old one is shown for it


class Decoder:
    """`scaling` is asked with the stored size, whenever the stream's format changes.

    A stream that is `in_order` has no B-frames, so each frame is given at once. With a `bunch` above 1, frames are held
    back until there are so many, and all are downloaded together. Otherwise only those that are asked for are.
    The frames that a call gives are valid until the next call.
    """

    def __init__(
        self, context: Context, codec: str, in_order: bool, scaling: Callable[[int, int], Scaling], bunch: int = 1
    ) -> None:
        self._context, self._ask, self._codec, self._bunch = context, scaling, codec, bunch
        self._flags = NV.CUVID_PKT_ENDOFPICTURE if in_order else 0
        self._surfaces: Surfaces | None = None
        self._ready: list[Decoded] = []
        self._errors: list[BaseException] = []
        self._callbacks = {
            "pfnSequenceCallback": self._callback("CUVIDEOFORMAT", self._on_sequence),
            "pfnDecodePicture": self._callback("CUVIDPICPARAMS", self._on_picture),
            "pfnDisplayPicture": self._callback("CUVIDPARSERDISPINFO", self._on_display),
        }
        parameters = ffi.new("CUVIDPARSERPARAMS *", {"CodecType": CODECS[codec], **self._callbacks})
        parameters.ulMaxNumDecodeSurfaces, parameters.ulErrorThreshold = 1, _DECODE_EVERY_PICTURE
        parameters.ulMaxDisplayDelay = self._delay = 0 if in_order else _DISPLAY_DELAY
        self._parameters, self._stack = parameters, ExitStack()
        self.restart()

    def restart(self) -> None:
        """Forget the stream so far. That takes only a new parser: the surfaces stay, unless the format changes."""
        self._stack.close()
        self._ready = []
        with _starting(self._codec):
            self._parser = self._context.create(
                self._stack, "cuvidCreateVideoParser", "cuvidDestroyVideoParser", self._parameters
            )

    @property
    def outdated(self) -> bool:
        """Whether the wanted scaling has changed. Call `restart` to apply it."""
        return self._surfaces is not None and self._surfaces.scaling != self._ask(*self._surfaces.format.size)

    def decode(self, unit: bytes, pts: int | None) -> list[Decoded]:
        flags = self._flags | (0 if pts is None else NV.CUVID_PKT_TIMESTAMP)
        self._parse(flags, len(unit), ffi.from_buffer("uint8_t[]", unit), pts or 0)
        return self._take() if len(self._ready) >= self._bunch else []

    def drain(self) -> list[Decoded]:
        self._parse(NV.CUVID_PKT_ENDOFSTREAM)
        return self._take()

    def close(self) -> None:
        self._stack.close()
        if self._surfaces:
            self._surfaces.close()

    def _parse(self, *packet: object) -> None:
        try:
            self._context.require("cuvidParseVideoData", self._parser, ffi.new("CUVIDSOURCEDATAPACKET *", packet))
        finally:
            if self._errors:
                raise self._errors[0]

    def _take(self) -> list[Decoded]:
        ready, self._ready = self._ready, []
        if self._surfaces and self._bunch > 1:
            self._surfaces.download(ready)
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
        count = min(_MAX_SURFACES, int(stream.min_num_decode_surfaces) + self._delay + self._bunch)
        form = Format.of(stream, count)
        scaling = self._ask(*form.size)
        if self._surfaces and (self._surfaces.format, self._surfaces.scaling) != (form, scaling):
            self._surfaces.download(self._ready)
            self._surfaces.close()
            self._surfaces = None
        with _starting(f"{self._codec} of {form.shown.width}×{form.shown.height} in {form.pixels}"):
            self._surfaces = self._surfaces or Surfaces(self._context, form, scaling, self._bunch)
        return count

    def _on_picture(self, picture: Any) -> int:
        """The parser reuses a surface once it has shown it, so a frame that is still there is downloaded first."""
        assert self._surfaces
        if any(frame.index == picture.CurrPicIdx and not frame.downloaded for frame in self._ready):
            self._surfaces.download(self._ready)
        self._surfaces.decode(picture)
        return 1

    def _on_display(self, picture: Any) -> int:
        assert self._surfaces
        self._ready.append(self._surfaces.show(picture))
        return 1


@contextmanager
def _starting(what: str) -> Iterator[None]:
    try:
        yield
    except DeviceLost as error:
        raise DeviceLost(f"NVDEC could not start to decode {what} ({error})") from None
