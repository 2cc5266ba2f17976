"""A CUDA context on the first visible GPU, and the driver's statuses as exceptions."""

from contextlib import ExitStack
from typing import Any, Self

from common.errors import FramebusError
from decoder_node.backends.nvdec.abi import NV, ffi
from decoder_node.errors import DeviceLost

_MISSING = "NVDEC does not open: it needs an NVIDIA GPU and its driver"


class Context:
    """Only the thread that has made it may use it."""

    def __init__(self) -> None:
        handle = ffi.new("void **")
        try:
            self._cuda, self._cuvid = ffi.dlopen("libcuda.so.1"), ffi.dlopen("libnvcuvid.so.1")
            self.require("cuInit", 0)
            self.require("cuCtxCreate_v2", handle, NV.CU_CTX_SCHED_BLOCKING_SYNC, 0)  # or it would spin as it waits
        except OSError:
            raise FramebusError(_MISSING) from None
        except DeviceLost as error:
            raise DeviceLost(f"{_MISSING} ({error})") from None
        self._handle = handle[0]

    def call(self, function: str, *arguments: Any) -> int:
        return int(getattr(self._cuvid if function.startswith("cuvid") else self._cuda, function)(*arguments))

    def require(self, function: str, *arguments: Any) -> None:
        if status := self.call(function, *arguments):
            name = ffi.new("char **")
            known = self.call("cuGetErrorName", status, name) == NV.CUDA_SUCCESS
            raise DeviceLost(f"{function} gave {ffi.string(name[0]).decode() if known else status}")

    def create(self, stack: ExitStack, function: str, destroy: str, *arguments: Any) -> Any:
        """The handle that `function` makes. `stack` destroys it."""
        handle = ffi.new("void **")
        self.require(function, handle, *arguments)
        stack.callback(self.call, destroy, handle[0])
        return handle[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.call("cuCtxDestroy_v2", self._handle)
