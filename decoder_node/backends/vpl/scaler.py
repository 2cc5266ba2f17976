"""oneVPL's video processing (VPP): fits a decoded surface to the canvas, as NV12, on the GPU."""

from typing import Any

from common.geometry import align
from common.gpu.va import Colours
from decoder_node.backends.vpl.abi import MFX, Status, ffi
from decoder_node.backends.vpl.session import Session, VplError, VplSurface, check
from decoder_node.picture.placement import Placement

_POOL_WAIT_MS = 20


class Scaler:
    """Handles one input format and size, with a pool of at most `slots` output surfaces."""

    def __init__(
        self,
        session: Session,
        sample: VplSurface,
        colours: Colours,
        placement: Placement,
        slots: int,
    ) -> None:
        self._session, self._input_format, self.placement = session, _input_format(sample), placement
        parameters = ffi.new("mfxVideoParam *", {"AsyncDepth": 1})
        parameters.IOPattern = MFX.IOPATTERN_IN_VIDEO_MEMORY | MFX.IOPATTERN_OUT_VIDEO_MEMORY
        source, target, canvas, rect = parameters.vpp.In, parameters.vpp.Out, placement.canvas, placement.rect
        parameters.vpp.In = sample.info
        source.PicStruct = target.PicStruct = source.PicStruct or MFX.PICSTRUCT_PROGRESSIVE
        # VPP refuses a frame rate of zero, and drops or repeats frames if the two rates differ.
        source.FrameRateExtN = source.FrameRateExtD = target.FrameRateExtN = target.FrameRateExtD = 1
        target.FourCC, target.ChromaFormat = MFX.FOURCC_NV12, MFX.CHROMAFORMAT_YUV420
        target.Width = align(canvas.width, 16)
        target.Height = align(canvas.height, 16 if target.PicStruct == MFX.PICSTRUCT_PROGRESSIVE else 32)
        target.CropX, target.CropY, target.CropW, target.CropH = rect.x, rect.y, rect.width, rect.height

        self._extensions = _extensions(colours, placement, slots)  # the runtime keeps pointers to these
        self._pointers = ffi.new("mfxExtBuffer *[]", [ffi.cast("mfxExtBuffer *", item) for item in self._extensions])
        parameters.ExtParam, parameters.NumExtParam = self._pointers, len(self._extensions)
        if session.require("VPP_Init", parameters) == Status.WRN_FILTER_SKIPPED:
            self.close()
            raise VplError("VPP would leave out the rotation or the colour conversion")

    def accepts(self, surface: VplSurface) -> bool:
        return _input_format(surface) == self._input_format

    def scale(self, surface: VplSurface) -> VplSurface:
        """Returns a synchronised output, which the caller closes. The rates are equal, so VPP needs no draining."""
        outputs: list[VplSurface] = []
        info, stored_crop = surface.info, self.placement.stored_crop
        whole = info.CropX, info.CropY, info.CropW, info.CropH
        try:
            if stored_crop:  # VPP reads the crop from each surface
                info.CropX, info.CropY, info.CropW, info.CropH = (
                    whole[0] + stored_crop.x,
                    whole[1] + stored_crop.y,
                    stored_crop.width,
                    stored_crop.height,
                )
            status: int = Status.ERR_MORE_SURFACE
            while status == Status.ERR_MORE_SURFACE:  # more outputs from this frame; only the first is used
                out = ffi.new("mfxFrameSurface1 **")
                status = self._session.call("VPP_ProcessFrameAsync", surface.pointer, out)
                if out[0]:
                    outputs.append(VplSurface(out[0], self._session.display))
            check(status, "VPP_ProcessFrameAsync")
            if not outputs:
                raise VplError(f"VPP gave status {status} and no picture")
            outputs[0].synchronize()
            return outputs.pop(0)
        finally:
            info.CropX, info.CropY, info.CropW, info.CropH = whole  # the decoder uses the surface again
            for unused in outputs:
                unused.close()

    def close(self) -> None:
        self._session.call("VPP_Close")


def _input_format(surface: VplSurface) -> tuple[int, ...]:
    info = surface.info
    return info.FourCC, info.Width, info.Height, info.CropW, info.CropH


def _extensions(colours: Colours, placement: Placement, slots: int) -> list[Any]:
    # Unless told otherwise, the pool has no limit and both sides count as BT.601 limited range.
    hints = _extension("mfxExtAllocationHints", MFX.EXTBUFF_ALLOCATION_HINTS)
    hints.AllocationPolicy, hints.VPPPoolType, hints.Wait = (
        MFX.ALLOCATION_LIMITED,
        MFX.VPP_POOL_OUT,
        _POOL_WAIT_MS,
    )
    hints.NumberToPreAllocate, hints.DeltaToAllocateOnTheFly = 1, slots - 1
    signal = _extension("mfxExtVPPVideoSignalInfo", MFX.EXTBUFF_VPP_VIDEO_SIGNAL_INFO)
    signal.In.TransferMatrix = MFX.TRANSFERMATRIX_BT709 if colours.bt709 else MFX.TRANSFERMATRIX_BT601
    signal.In.NominalRange = MFX.NOMINALRANGE_0_255 if colours.full_range else MFX.NOMINALRANGE_16_235
    signal.Out.TransferMatrix, signal.Out.NominalRange = MFX.TRANSFERMATRIX_BT601, MFX.NOMINALRANGE_16_235
    scaling = _extension("mfxExtVPPScaling", MFX.EXTBUFF_VPP_SCALING)
    scaling.ScalingMode = MFX.SCALING_MODE_LOWPOWER  # the fixed-function scaler leaves the execution units to the model
    if not (degrees := placement.orientation.clockwise_degrees):
        return [hints, signal, scaling]
    rotation = _extension("mfxExtVPPRotation", MFX.EXTBUFF_VPP_ROTATION)
    rotation.Angle = degrees
    return [hints, signal, scaling, rotation]


def _extension(struct: str, identifier: MFX) -> Any:
    return ffi.new(f"{struct} *", {"Header": (identifier, ffi.sizeof(struct))})
