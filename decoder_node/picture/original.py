"""A frame at its full size, from which tiles and crops are cut."""

import threading
from dataclasses import dataclass
from typing import Protocol

from av import VideoFrame

from common.bus.layout import Pixels
from decoder_node.bus.buffers import Writable
from decoder_node.picture.fitting import Fitter
from decoder_node.picture.placement import Placement


class Original(Protocol):
    """A full-size picture that stays valid until it is closed. Any thread may use it, but only one at a time."""

    def download(self, placement: Placement) -> Pixels: ...

    def write(self, placement: Placement, slot: Writable) -> None: ...

    def close(self) -> None: ...


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.fitter = Fitter()


_per_thread = _PerThread()


@dataclass
class HostOriginal:
    frame: VideoFrame

    def download(self, placement: Placement) -> Pixels:
        self.frame = _per_thread.fitter.without_hdr(self.frame)
        return _per_thread.fitter.cut(self.frame, placement)

    def write(self, placement: Placement, slot: Writable) -> None:
        slot.write(self.download(placement))

    def close(self) -> None:
        pass
