"""Gives free memory back to the system."""

import ctypes
import gc


def return_spare_memory() -> None:
    """Compiling or unloading a model leaves much of the heap free, and glibc would keep it."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
