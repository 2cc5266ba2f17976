"""A oneVPL session on our VA display, the surfaces that it hands out, and its statuses as exceptions."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from common.bus.layout import Layout
from common.errors import FramebusError
from common.gpu.va import Display, Surface
from decoder_node.backends.vpl.abi import MFX, Status, ffi
from decoder_node.errors import DeviceLost

TIMEOUT_SECONDS = 5.0
_API_VERSION = 2 << 16 | 6  # for allocation hints, and for choosing a GPU
_LOST = {Status.ERR_DEVICE_LOST, Status.ERR_DEVICE_FAILED, Status.ERR_GPU_HANG}
_BUSY = {Status.WRN_DEVICE_BUSY, Status.WRN_ALLOC_TIMEOUT_EXPIRED, Status.WRN_IN_EXECUTION}


class VplError(FramebusError):
    """oneVPL is missing, or cannot do this."""


def check(status: int, what: str) -> int:
    if status >= 0:
        return status
    name = next((known.name for known in Status if known == status), status)
    raise (DeviceLost if status in _LOST else VplError)(f"{what} gave {name}")


def retry_while_busy(function: Any, *arguments: object) -> int:
    """Calls `function` until the status is not a busy device, a full pool or unfinished work, or until time-out."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (status := function(*arguments)) in _BUSY:
        if time.monotonic() > deadline:
            raise DeviceLost(f"the GPU answered {Status(status).name} for {TIMEOUT_SECONDS:g} s")
        time.sleep(0.002)
    return int(status)


class Session:
    def __init__(self, display: Display) -> None:
        self.display = display
        try:
            self._lib = ffi.dlopen("libvpl.so.2")
        except OSError:
            raise VplError("oneVPL is not installed: install libvpl2 and libmfx-gen1.2") from None
        with ExitStack() as stack:
            loader = self._lib.MFXLoad()
            stack.callback(self._lib.MFXUnload, loader)
            for name, value in (
                (b"mfxImplDescription.Impl", MFX.IMPL_TYPE_HARDWARE),
                (b"mfxImplDescription.ApiVersion.Version", _API_VERSION),
                (b"mfxExtendedDeviceId.DRMRenderNodeNum", os.minor(os.stat(display.render_node).st_rdev)),
            ):
                variant = ffi.new("mfxVariant *", {"Type": MFX.VARIANT_TYPE_U32, "Data": value})
                check(
                    self._lib.MFXSetConfigFilterProperty(self._lib.MFXCreateConfig(loader), name, variant[0]),
                    "a filter",
                )
            out = ffi.new("void **")
            if self._lib.MFXCreateSession(loader, 0, out) < 0:
                raise VplError(
                    f"no oneVPL runtime runs {display.render_node}: it takes libmfx-gen1.2, and Tiger Lake or newer"
                )
            self._handle = out[0]
            stack.callback(self._lib.MFXClose, self._handle)
            self.require("CORE_SetHandle", MFX.HANDLE_VA_DISPLAY, display.address)
            self._close = stack.pop_all().close

    def call(self, function: str, *arguments: object) -> int:
        return retry_while_busy(getattr(self._lib, f"MFXVideo{function}"), self._handle, *arguments)

    def require(self, function: str, *arguments: object) -> int:
        return check(self.call(function, *arguments), function)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()


class VplSurface:
    """One reference to a surface. Until it is closed, the runtime does not write to it again."""

    def __init__(self, pointer: Any, display: Display) -> None:
        self.pointer, self.info, self._display = pointer, pointer.Info, display
        self._interface = pointer.FrameInterface

    @property
    def id(self) -> int:
        handle = ffi.new("unsigned **")  # the handle points to the VASurfaceID
        check(self._interface.GetNativeHandle(self.pointer, handle, ffi.new("int *")), "GetNativeHandle")
        return int(handle[0][0])

    @property
    def timestamp(self) -> int:
        return int(self.pointer.Data.TimeStamp)

    @property
    def damaged(self) -> bool:
        """Known after `synchronize`. Damage that is only inherited from a reference frame does not count, as in FFmpeg:
        with intra refresh, oneVPL would never stop reporting it.
        """
        return bool(self.pointer.Data.Corrupted & ~MFX.CORRUPTION_REFERENCE_FRAME)

    @property
    def va(self) -> Surface:
        return Surface(self._display, self.id, self.info.Width, self.info.Height)

    def exported(self) -> AbstractContextManager[tuple[int, Layout]]:
        return self.va.exported()

    def synchronize(self) -> None:
        """Wait for the GPU. Exporting does not, so this comes before every use."""
        status = retry_while_busy(self._interface.Synchronize, self.pointer, 1000)
        # ERR_ABORTED means that the decode on which this work depended has failed.
        check(Status.ERR_DEVICE_FAILED if status == Status.ERR_ABORTED else status, "Synchronize")

    def retain(self) -> Callable[[], None]:
        """Takes one more reference. Returns what releases it."""
        check(self._interface.AddRef(self.pointer), "AddRef")
        return self.close

    def close(self) -> None:
        self._interface.Release(self.pointer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
