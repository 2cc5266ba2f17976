"""A small binding of libva: a display, and NV12 surfaces that processes can share."""

from common.gpu.va.display import Display, Surface, VaError

__all__ = ["Display", "Surface", "VaError"]
