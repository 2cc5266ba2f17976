"""A small binding of libva: a display, and NV12 surfaces that cross between processes."""

from common.gpu.va.display import Display, Surface, VaError

__all__ = ["Display", "Surface", "VaError"]
