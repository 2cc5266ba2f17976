"""libva's video processing: scales any part of one surface into any part of another."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from msgspec.structs import astuple

from common.geometry import Rect
from common.gpu.va.abi import VA, ffi
from common.gpu.va.display import Display, Surface


@dataclass(frozen=True)
class Colours:
    bt709: bool
    full_range: bool


class Processor:
    """A scaler whose output is BT.601, limited range. Only one thread may use it at a time."""

    def __init__(self, display: Display) -> None:
        self._display, made = display, ffi.new("unsigned *")
        with ExitStack() as stack:
            display.call("vaCreateConfig", VA.VAProfileNone, VA.VAEntrypointVideoProc, ffi.NULL, 0, made)
            stack.callback(display.call, "vaDestroyConfig", made[0])
            display.call("vaCreateContext", made[0], 0, 0, 0, ffi.NULL, 0, made)
            stack.callback(display.call, "vaDestroyContext", made[0])
            self._context, self._close = made[0], stack.pop_all().close

    def scale(
        self, source: Surface, part: Rect, colours: Colours, degrees: int, target: Surface, rect: Rect, padding: int
    ) -> None:
        """Turns `part` clockwise, fits it to `rect`, fills the rest with the grey `padding`, and waits for the GPU."""
        regions = ffi.new("VARectangle[]", [astuple(part), astuple(rect)])
        job = ffi.new("VAProcPipelineParameterBuffer *")
        job.surface, job.surface_region, job.output_region = source.id, regions, regions + 1
        job.rotation_state, job.output_background_color = degrees // 90, 0xFF000000 | 0x010101 * padding
        job.surface_color_standard = VA.VAProcColorStandardBT709 if colours.bt709 else VA.VAProcColorStandardBT601
        job.input_color_properties.color_range = (
            VA.VA_SOURCE_RANGE_FULL if colours.full_range else VA.VA_SOURCE_RANGE_REDUCED
        )
        job.output_color_standard = VA.VAProcColorStandardBT601
        job.output_color_properties.color_range = VA.VA_SOURCE_RANGE_REDUCED
        call, context, buffer = self._display.call, self._context, ffi.new("unsigned *")
        call("vaCreateBuffer", context, VA.VAProcPipelineParameterBufferType, ffi.sizeof(job[0]), 1, job, buffer)
        try:
            call("vaBeginPicture", context, target.id)
            call("vaRenderPicture", context, buffer, 1)
            call("vaEndPicture", context)
            call("vaSyncSurface", target.id)
        finally:
            call("vaDestroyBuffer", buffer[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()
