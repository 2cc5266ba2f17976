"""Sealed shared memory. It lives in no file system, so a small /dev/shm does not matter."""

import ctypes
import fcntl
import mmap
import os
from typing import Self

from common.errors import ProtocolError

# Without seals, a decoder could shrink its buffer and kill the node with SIGBUS.
# conda-forge builds Python against a libc so old that it has neither these names nor `os.memfd_create`.
SEALS = 0x1 | 0x2 | 0x4  # F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_GROW
_F_ADD_SEALS, _F_GET_SEALS = 1033, 1034
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 0x1, 0x2

# Python's own mmap keeps a copy of the fd, which would cost the node an fd for every slot.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def create(size: int) -> int:
    """Return the fd of a new sealed buffer. The caller closes it."""
    fd: int = _libc.memfd_create(b"framebus-slot", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, _F_ADD_SEALS, SEALS)
    return fd


class Mapping:
    """Maps a sealed memfd. The caller may then close the fd. No view of `memory` may be used after `close`."""

    def __init__(self, fd: int, size: int) -> None:
        try:
            sealed = fcntl.fcntl(fd, _F_GET_SEALS) & SEALS == SEALS
        except OSError:
            sealed = False
        if not sealed:
            raise ProtocolError("the fd is not a memfd that is sealed against resizing")
        if (actual := os.fstat(fd).st_size) != size:
            raise ProtocolError(f"the memfd holds {actual} bytes, not {size}")
        # Writable, because OpenVINO shares only writable arrays.
        self._address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
        if self._address == -1:
            raise ProtocolError(f"the memfd cannot be mapped: {os.strerror(ctypes.get_errno())}")
        self.memory = memoryview((ctypes.c_ubyte * size).from_address(self._address))

    def close(self) -> None:
        if self._address:
            _libc.munmap(self._address, len(self.memory))
            self._address = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
